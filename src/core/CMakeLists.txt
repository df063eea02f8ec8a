add_folder_sources(tercel_objects EXCEPT "^(arithmetic|element_types|errors)\\.cpp")  # Those are in tercel_common.
target_include_directories(tercel_objects SYSTEM PRIVATE ${TERCEL_XXHASH_INCLUDE_DIR})
