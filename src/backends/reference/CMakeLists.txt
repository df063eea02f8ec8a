target_sources(tercel_objects PRIVATE
  attention.cpp
  detection.cpp
  elementwise.cpp
  fft.cpp
  indexing.cpp
  layers.cpp
  movement.cpp
  quantization.cpp
  random.cpp
  recurrent.cpp
  reduction.cpp
  reference_backend.cpp
  sampling.cpp)
