option(TERCEL_UNITY_BUILD "Compile each folder's sources as one unit" ON)

# Adds every .cpp file in and below the calling folder to `target`, but those that match the EXCEPT expression.
function(add_folder_sources target)
  cmake_parse_arguments(folder "" EXCEPT "" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  if(folder_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "${folder_EXCEPT}")
  endif()
  target_sources(${target} PRIVATE ${sources})
endfunction()

# A unity build. Parsing headers and instantiating the same templates is most of the work on a source file, so each
# folder's files are compiled as one unit. A unit is always a whole folder, so two files that define the same private
# name fail to compile at once, and not on the day that a third file joins them.
function(unite_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TERCEL_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
