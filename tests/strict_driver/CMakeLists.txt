find_library(TERCEL_ICD_LOADER NAMES libOpenCL.so.1)
if(TERCEL_ICD_LOADER)
  add_library(tercel_strict_driver MODULE strict_driver.cpp)
  target_compile_features(tercel_strict_driver PRIVATE cxx_std_20)
  target_compile_definitions(tercel_strict_driver PRIVATE CL_TARGET_OPENCL_VERSION=120)
  target_include_directories(tercel_strict_driver SYSTEM PRIVATE ${TERCEL_OPENCL_INCLUDE_DIR})
  # It reaches the loader only by dlsym, and callers reach the rest of the loader through it.
  target_link_libraries(tercel_strict_driver PRIVATE -Wl,--no-as-needed ${TERCEL_ICD_LOADER} ${CMAKE_DL_LIBS})
  set_target_properties(tercel_strict_driver PROPERTIES
    CXX_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()
