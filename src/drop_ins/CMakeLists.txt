# Libraries that stand in for other engines' own. They have a folder to themselves, so that they shadow nothing.

# add_drop_in(TARGET FOLDER FILE_NAME VERSION_SCRIPT)
function(add_drop_in target folder name version_script)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(${target} SHARED ${sources})
  target_link_libraries(${target} PRIVATE tercel tercel_common Threads::Threads)
  target_link_options(${target} PRIVATE LINKER:--version-script=${version_script},--gc-sections)
  # The second place lets a copy beside libtercel replace a program's bundled library.
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/tercel
    INSTALL_RPATH "$ORIGIN/..;$ORIGIN"
    LINK_DEPENDS ${version_script})
  unite_by_folder(${target})
endfunction()

add_library(tercel_litert OBJECT litert/tensor_runner.cpp litert/tensors.cpp)
target_link_libraries(tercel_litert PRIVATE tercel_common)
unite_by_folder(tercel_litert)

add_drop_in(tercel_delegate delegate tercel_delegate ${CMAKE_CURRENT_SOURCE_DIR}/delegate/exports.map)
target_link_libraries(tercel_delegate PRIVATE tercel_litert)
target_include_directories(tercel_delegate SYSTEM PRIVATE
  ${PROJECT_BINARY_DIR}/src/formats/tflite/generated ${TERCEL_FLATBUFFERS_INCLUDE_DIR})
add_dependencies(tercel_delegate tercel_tflite_schema)

add_drop_in(tercel_tflite_c tflite_c tensorflowlite_c ${CMAKE_CURRENT_SOURCE_DIR}/tflite_c/exports.map)
target_link_libraries(tercel_tflite_c PRIVATE tercel_litert)

include(onnxruntime/SymbolVersions.cmake)
add_drop_in(tercel_onnxruntime onnxruntime onnxruntime ${CMAKE_CURRENT_BINARY_DIR}/onnxruntime.map)
target_include_directories(tercel_onnxruntime PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_target_properties(tercel_onnxruntime PROPERTIES SOVERSION 1)
# An asynchronous run's thread may still be returning from its callback.
target_link_options(tercel_onnxruntime PRIVATE LINKER:-z,nodelete)

add_custom_target(tercel_drop_ins DEPENDS tercel_delegate tercel_tflite_c tercel_onnxruntime)
