set(generated_dir ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated_dir}/metadata_generated.h
  COMMAND ${TERCEL_FLATC} --cpp --scoped-enums --no-warnings -o ${generated_dir}
          ${CMAKE_CURRENT_SOURCE_DIR}/photos/metadata.fbs
  DEPENDS photos/metadata.fbs
  VERBATIM)
add_custom_target(tercel_metadata_schema DEPENDS ${generated_dir}/metadata_generated.h)

add_executable(
  tercel_cli
  bench.cpp
  decoding_step.cpp
  devices.cpp
  execute_network.cpp
  generated_inputs.cpp
  input_files.cpp
  input_shapes.cpp
  inspect.cpp
  libarchive_on_glibc.cpp
  main.cpp
  npy.cpp
  npy_strings.cpp
  plain_arrays.cpp
  npz.cpp
  output_file.cpp
  photos/drawing.cpp
  photos/findings.cpp
  photos/formats/bmp.cpp
  photos/formats/gif.cpp
  photos/formats/jpeg.cpp
  photos/formats/orientation.cpp
  photos/formats/photo_file.cpp
  photos/formats/png.cpp
  photos/formats/pnm.cpp
  photos/formats/webp.cpp
  photos/image.cpp
  photos/image_input.cpp
  photos/labels.cpp
  photos/metadata.cpp
  photos/photo_list.cpp
  photos/run_photos.cpp
  prepare.cpp
  profile.cpp
  reports/graph_snapshot.cpp
  reports/html_report.cpp
  reports/machine_limits.cpp
  run.cpp
  summary.cpp
  text.cpp
  thread_estimate.cpp
  trial.cpp
  verify.cpp
  zip_archive.cpp)
set_target_properties(tercel_cli PROPERTIES OUTPUT_NAME tercel)
target_include_directories(tercel_cli SYSTEM PRIVATE ${TERCEL_FLATBUFFERS_INCLUDE_DIR} ${generated_dir})
target_include_directories(tercel_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
add_dependencies(tercel_cli tercel_metadata_schema)
target_link_libraries(
  tercel_cli PRIVATE
  Tercel::tercel
  tercel_cli11
  tercel_fmt
  tercel_json
  tercel_photo_libraries
  tercel_zip_libraries)
if(TERCEL_STATIC)  # The static library has the system layer, and does not hide it.
  target_include_directories(tercel_cli PRIVATE ${PROJECT_SOURCE_DIR}/src)
else()
  target_link_libraries(tercel_cli PRIVATE tercel_system)
endif()
unite_by_folder(tercel_cli)
target_sources(tercel_cli PRIVATE photos/stb.cc)
set_source_files_properties(photos/stb.cc PROPERTIES COMPILE_OPTIONS "-O2;-w")
# Argument parsing and reports are large templates and never hot; optimising them would double their build time.
target_compile_options(tercel_cli PRIVATE -O1)
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
if(WIN32)
  add_library(tercel_manifest OBJECT ${PROJECT_SOURCE_DIR}/src/system/windows/utf8.rc)
  target_link_libraries(tercel_cli PRIVATE tercel_manifest)
endif()
if(TARGET tercel_opencl)
  add_dependencies(tercel_cli tercel_opencl)
endif()
