target_sources(tercel_objects PRIVATE
  aligned_memory.cpp
  available_cpus.cpp
  cancellation.cpp
  device.cpp
  fast_cores.cpp
  large_pages.cpp
  mapped_file.cpp
  printable.cpp
  shape.cpp
  strided_copy.cpp
  tensor.cpp
  tensor_handle.cpp
  thread_pool.cpp
)
