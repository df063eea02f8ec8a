target_sources(tercel_objects PRIVATE
  aligned_memory.cpp
  available_cpus.cpp
  element_types.cpp
  errors.cpp
  mapped_file.cpp
  shape.cpp
  strided_copy.cpp
  tensor.cpp
  tensor_handle.cpp
  thread_pool.cpp
)
