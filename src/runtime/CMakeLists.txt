add_folder_sources(tercel_objects)

# The digest that keys prepared weights has a file to itself, so that no other is compiled again when it changes.
file(GLOB_RECURSE digested CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/src/*.cpp ${PROJECT_SOURCE_DIR}/src/*.h ${PROJECT_SOURCE_DIR}/src/CMakeLists.txt
  ${PROJECT_SOURCE_DIR}/include/*.h ${PROJECT_SOURCE_DIR}/cmake/Compiler.cmake)
file(CONFIGURE OUTPUT digested_files.txt CONTENT "${digested}" @ONLY)
set(digest_list ${CMAKE_CURRENT_BINARY_DIR}/digested_files.txt)
set(digest_source ${CMAKE_CURRENT_BINARY_DIR}/build_digest.cpp)
add_custom_command(
  OUTPUT ${digest_source}
  COMMAND ${CMAKE_COMMAND} -D LIST=${digest_list} -D OUTPUT=${digest_source}
          -D "COMPILER=${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_SYSTEM_NAME} ${CMAKE_SYSTEM_PROCESSOR}"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/prepared/build_digest.cmake
  DEPENDS ${digested} ${digest_list} prepared/build_digest.cmake
  VERBATIM)
add_library(tercel_build_digest OBJECT ${digest_source})
target_include_directories(tercel_build_digest PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tercel_objects INTERFACE $<TARGET_OBJECTS:tercel_build_digest>)
add_dependencies(tercel_objects tercel_build_digest)
