add_folder_sources(tercel_tests)
set_source_files_properties(trained_models_test.cpp TARGET_DIRECTORY tercel_tests
  PROPERTIES COMPILE_DEFINITIONS TERCEL_DEFAULT_MODELS="${PROJECT_SOURCE_DIR}/../shared/models")

# The tests in which threads meet, apart from the rest, since the thread sanitizer needs a build of its own.
add_executable(tercel_concurrency_tests EXCLUDE_FROM_ALL
  allocation_counter.cpp built_model.cpp endurance_test.cpp growing_cache_test.cpp host_process_test.cpp
  loop_test.cpp session_test.cpp state_test.cpp thread_pool_test.cpp)
target_include_directories(tercel_concurrency_tests PRIVATE ..)
target_link_libraries(tercel_concurrency_tests PRIVATE tercel_objects GTest::gmock GTest::gtest_main)
target_compile_options(tercel_concurrency_tests PRIVATE -O0)
unite_by_folder(tercel_concurrency_tests)
