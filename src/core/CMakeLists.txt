add_folder_sources(tercel_objects EXCEPT "^(arithmetic|element_types|errors)\\.cpp")  # Those are in tercel_common.
target_include_directories(tercel_objects SYSTEM PRIVATE ${TERCEL_XXHASH_INCLUDE_DIR})

set_source_files_properties(checksum_avx2.cpp TARGET_DIRECTORY tercel_objects PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS "$<$<BOOL:${TERCEL_FOR_X86_64}>:-mavx2>")
