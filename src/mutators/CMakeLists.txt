target_sources(tercel_objects PRIVATE
  activation_pattern.cpp
  dead_node.cpp
  depth_concat_sub_tensor.cpp
  duplicate_node.cpp
  grouped_convolution.cpp
  in_place_operation.cpp
  memory_sharing.cpp
  mutators.cpp
  node_execution_method.cpp
  node_fusion.cpp
  reshape_commutation.cpp
  reshape_sub_tensor.cpp
  split_layer_sub_tensor.cpp
  transpose_sinking.cpp
)
