file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cl kernels/*.h)
add_custom_command(
  OUTPUT kernel_sources.cpp
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=kernel_sources.cpp "-DKERNELS=${kernels}"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_kernels.cmake
  DEPENDS ${kernels} embed_kernels.cmake
  VERBATIM)

add_library(tercel_opencl_objects OBJECT)
add_folder_sources(tercel_opencl_objects)
unite_by_folder(tercel_opencl_objects)
target_sources(tercel_opencl_objects PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/kernel_sources.cpp)
target_include_directories(tercel_opencl_objects SYSTEM PUBLIC ${TERCEL_OPENCL_INCLUDE_DIR})
target_compile_definitions(tercel_opencl_objects PUBLIC CL_TARGET_OPENCL_VERSION=120)
target_link_libraries(tercel_opencl_objects PUBLIC tercel_common tercel_system)

# Both the function library and the plugin of the "opencl" backend.
add_library(tercel_opencl SHARED $<TARGET_OBJECTS:tercel_common> $<TARGET_OBJECTS:tercel_system>)
add_library(Tercel::opencl ALIAS tercel_opencl)
target_link_libraries(tercel_opencl PUBLIC tercel PRIVATE tercel_opencl_objects)
target_include_directories(tercel_opencl SYSTEM PUBLIC $<BUILD_INTERFACE:${TERCEL_OPENCL_INCLUDE_DIR}>)
target_link_options(tercel_opencl PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--no-undefined>)
