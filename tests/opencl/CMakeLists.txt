add_folder_sources(tercel_tests)
target_link_libraries(tercel_tests PRIVATE tercel_opencl_objects)
target_compile_definitions(tercel_tests PRIVATE TERCEL_TEST_OPENCL)

add_test(NAME opencl COMMAND tercel_tests --gtest_brief=1 --gtest_filter=${opencl_tests})
# Or PoCL would compile each kernel once for small ranges and once for large ones.
set_tests_properties(opencl PROPERTIES ENVIRONMENT POCL_WORK_GROUP_SPECIALIZATION=0 TIMEOUT 1200)

# Oclgrind reports to the standard error, and leaves the exit status alone. It preloads its library, which then comes
# before AddressSanitizer's, but replaces nothing of that.
add_test(NAME oclgrind COMMAND oclgrind --data-races --uniform-writes --check-api --max-errors 20
  $<TARGET_FILE:tercel_tests> --gtest_brief=1 --gtest_filter=OpenClTiles*:*/opencl_*)
set_tests_properties(oclgrind PROPERTIES
  ENVIRONMENT "TERCEL_SMALL_CASES=1;ASAN_OPTIONS=verify_asan_link_order=0"
  TIMEOUT 1200
  FAIL_REGULAR_EXPRESSION "Kernel: ;Oclgrind - OpenCL runtime error;OCLGRIND FATAL ERROR;PASSED  . 0 tests")
find_program(TERCEL_OCLGRIND oclgrind)
if(NOT TERCEL_OCLGRIND)  # CTest then lists it among the tests that did not run.
  set_tests_properties(oclgrind PROPERTIES DISABLED ON)
endif()
