# Only FlatBuffers' headers are used. Its CMake package would also name the target's flatc, which a cross build
# cannot run.
find_path(TERCEL_FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
find_program(TERCEL_FLATC flatc DOC "The FlatBuffers compiler, for the machine that builds" REQUIRED)

set(generated_dir ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(schema_headers ${generated_dir}/tflite/schema_generated.h ${generated_dir}/tflite/schema_bfbs_generated.h)
add_custom_command(
  OUTPUT ${schema_headers}
  COMMAND ${TERCEL_FLATC} --cpp --bfbs-gen-embed --scoped-enums --no-warnings -o ${generated_dir}/tflite
          ${CMAKE_CURRENT_SOURCE_DIR}/schema.fbs
  DEPENDS schema.fbs
  VERBATIM)
add_custom_target(tercel_tflite_schema DEPENDS ${schema_headers})
add_dependencies(tercel_objects tercel_tflite_schema)

add_folder_sources(tercel_objects)
# It configures FlatBuffers for itself, before anything else includes that.
set_source_files_properties(flex_options.cpp TARGET_DIRECTORY tercel_objects PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
target_include_directories(tercel_objects SYSTEM PRIVATE ${generated_dir} ${TERCEL_FLATBUFFERS_INCLUDE_DIR})
