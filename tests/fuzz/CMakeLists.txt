# The targets run one set of kernels. The others must link, but need cost no time to build.
if(TERCEL_FOR_X86_64)
  set(fuzzed_isa avx2)
else()
  set(fuzzed_isa neon)
endif()
get_directory_property(kernel_sets DIRECTORY ${PROJECT_SOURCE_DIR}/src/backends/cpu BUILDSYSTEM_TARGETS)
list(FILTER kernel_sets INCLUDE REGEX "^tercel_kernels_")
foreach(kernels IN LISTS kernel_sets)
  if(kernels MATCHES "^tercel_kernels_${fuzzed_isa}")
    # Their loops' counts would only slow the search down.
    target_compile_options(${kernels} PRIVATE -fno-sanitize=fuzzer-no-link,undefined)
  else()
    target_compile_options(${kernels} PRIVATE -O0 -g0 -fno-sanitize=all)
  endif()
endforeach()


# A second copy of the schema's header, with the tables by which the mutator walks a file.
set(schema ${PROJECT_SOURCE_DIR}/src/formats/tflite/schema.fbs)
add_custom_command(
  OUTPUT reflected/schema_generated.h
  COMMAND ${TERCEL_FLATC} --cpp --scoped-enums --reflect-types --no-warnings -o reflected ${schema}
  DEPENDS ${schema}
  VERBATIM)
add_custom_target(tercel_reflected_schema DEPENDS reflected/schema_generated.h)

set(cli ${PROJECT_SOURCE_DIR}/cli)
add_library(fuzz_support STATIC mutation.cpp run_model.cpp ${cli}/npy.cpp ${cli}/npy_strings.cpp ${cli}/text.cpp)
target_include_directories(fuzz_support PUBLIC ${PROJECT_SOURCE_DIR}/include ${cli})
target_link_libraries(fuzz_support PUBLIC tercel_fmt)
target_compile_definitions(fuzz_support PRIVATE TERCEL_FUZZED_ISA="${fuzzed_isa}")

add_custom_target(tercel_fuzzers)
function(add_fuzzer name)
  add_executable(fuzz_${name} ${name}_fuzzer.cpp ${ARGN})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support tercel_objects)
  # The sanitizer's own operator new would end the process where the standard one throws.
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer -fno-sanitize-link-c++-runtime)
  add_dependencies(tercel_fuzzers fuzz_${name})
endfunction()

add_fuzzer(cache ${PROJECT_SOURCE_DIR}/src/backends/opencl/disk_cache.cpp)
add_fuzzer(npy)
add_fuzzer(npz ${cli}/npz.cpp ${cli}/zip_archive.cpp)
target_link_libraries(fuzz_npz PRIVATE tercel_zip_libraries)
add_fuzzer(onnx protobuf_tree.cpp)
file(GLOB photo_formats CONFIGURE_DEPENDS ${cli}/photos/formats/*.cpp)
add_fuzzer(photo ${photo_formats} ${cli}/photos/image.cpp ${cli}/photos/stb.cc)
set_source_files_properties(${cli}/photos/stb.cc PROPERTIES COMPILE_OPTIONS "-w;-DNDEBUG;-fno-sanitize=undefined")
target_link_libraries(fuzz_photo PRIVATE tercel_photo_libraries)
add_fuzzer(tflite)
add_dependencies(fuzz_tflite tercel_reflected_schema)
target_include_directories(fuzz_tflite SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR} ${TERCEL_FLATBUFFERS_INCLUDE_DIR})
