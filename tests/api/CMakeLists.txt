# These link the library as a user does, so they also fail if it does not export something.
add_executable(tercel_api_tests
  c_api_test.cpp c_signature_test.cpp custom_operator_test.cpp model_builder_test.cpp released_api_test.cpp
  verify_test.cpp)
unite_by_folder(tercel_api_tests)
# It writes files with the formats' own headers, and configures FlatBuffers before anything else includes that.
target_sources(tercel_api_tests PRIVATE model_files.cpp)
target_include_directories(tercel_api_tests SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/src/formats/tflite/generated)
add_dependencies(tercel_api_tests tercel_tflite_schema)
target_link_libraries(tercel_api_tests PRIVATE Tercel::tercel GTest::gmock GTest::gtest_main)
target_compile_options(tercel_api_tests PRIVATE -O0)
target_compile_definitions(tercel_api_tests PRIVATE TERCEL_DIGITS="${PROJECT_SOURCE_DIR}/examples/digits/digits.onnx")
add_test(NAME api COMMAND tercel_api_tests --gtest_brief=1)

# tests/python/robustness/test_out_of_memory.py gives it models.
add_executable(tercel_out_of_memory out_of_memory.cpp ../engine/allocation_counter.cpp)
target_include_directories(tercel_out_of_memory PRIVATE ..)
target_link_libraries(tercel_out_of_memory PRIVATE Tercel::tercel)

# So that building the one target is enough for the tests.
add_dependencies(tercel_tests tercel_api_tests tercel_out_of_memory)
