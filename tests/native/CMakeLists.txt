# tests/python/native gives it models. It needs no particular libtensorflowlite_c, so it also runs on LiteRT's own.
add_executable(tercel_tflite_c_tests tflite_c_test.cpp)
target_include_directories(tercel_tflite_c_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tercel_tflite_c_tests PRIVATE tercel_tflite_c tercel_delegate GTest::gmock GTest::gtest_main)
target_compile_options(tercel_tflite_c_tests PRIVATE -O0)
