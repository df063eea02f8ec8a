add_folder_sources(tercel_objects EXCEPT "^(arithmetic|element_types|errors)\\.cpp")  # Those are in tercel_common.
