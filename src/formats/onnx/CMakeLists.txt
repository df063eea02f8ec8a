find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
target_include_directories(tercel_objects SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

add_folder_sources(tercel_objects)
