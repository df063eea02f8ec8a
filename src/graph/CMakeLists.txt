target_sources(tercel_objects PRIVATE
  axes.cpp
  box_suppression.cpp
  builder.cpp
  builder_operations.cpp
  constant.cpp
  constant_store.cpp
  graph.cpp
  layer_shape_rules.cpp
  memory_places.cpp
  quantized_shape_rules.cpp
  requantize.cpp
  resize_taps.cpp
  shape_rules.cpp
  window.cpp
  workload.cpp
)
