cmake_minimum_required(VERSION 3.25)
project(Tercel VERSION 0.1.0 LANGUAGES CXX)

option(TERCEL_BUILD_CLI "Build the tercel command" ON)
option(TERCEL_BUILD_PYTHON "Build the Python extension" OFF)
option(TERCEL_BUILD_TESTS "Build the unit tests" OFF)

include(cmake/Compiler.cmake)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_subdirectory(src)
if(TERCEL_BUILD_CLI)
  add_subdirectory(cli)
endif()
if(TERCEL_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(TERCEL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
