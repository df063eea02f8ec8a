find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

# The unit tests link these objects directly, since the shared library hides everything but the API.
add_library(tercel_objects OBJECT)
target_include_directories(tercel_objects PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tercel_objects PUBLIC fmt::fmt-header-only Threads::Threads)
# Parsing these is over half of the work on a typical source file.
target_precompile_headers(tercel_objects PRIVATE
  <algorithm> <cmath> <numeric> <set> <stop_token> <unordered_map> core/errors.h graph/builder.h)

add_subdirectory(core)
add_subdirectory(graph)
add_subdirectory(formats/onnx)
add_subdirectory(formats/tflite)
add_subdirectory(mutators)
add_subdirectory(backends/reference)
add_subdirectory(backends/cpu)
add_subdirectory(runtime)

add_library(tercel SHARED)
add_library(Tercel::tercel ALIAS tercel)
target_link_libraries(tercel PRIVATE tercel_objects)
target_include_directories(tercel PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(tercel PUBLIC cxx_std_20)
# The pool's threads run until the process ends, so their code must stay loaded.
target_link_options(tercel PRIVATE LINKER:-z,nodelete)
