target_sources(tercel_tests PRIVATE
  attention_cases.cpp
  backend_test.cpp
  cpu_backend_test.cpp
  elementwise_cases.cpp
  fusion_cases.cpp
  half_cases.cpp
  integer_layer_cases.cpp
  layer_cases.cpp
  movement_cases.cpp
  recurrent_cases.cpp
  reduction_cases.cpp
  reference_elementwise_test.cpp
  reference_layers_test.cpp
  reference_movement_test.cpp
  reference_quantized_test.cpp
  reference_sequences_test.cpp
  roi_pooling_cases.cpp
  small_integer_cases.cpp
  special_values.cpp
  test_tensors.cpp
  workload_runner.cpp)
target_link_libraries(tercel_tests PRIVATE tercel_emulated_kernels)
