target_sources(tercel_objects PRIVATE
  arena_layout.cpp
  arguments.cpp
  context.cpp
  engine.cpp
  float_io_source.cpp
  memory_budget.cpp
  model.cpp
  optimizer.cpp
  placer.cpp
  plan.cpp
  plan_instance.cpp
  planner.cpp
  session.cpp
)
set_source_files_properties(session.cpp TARGET_DIRECTORY tercel_objects
  PROPERTIES COMPILE_DEFINITIONS TERCEL_VERSION="${PROJECT_VERSION}")
