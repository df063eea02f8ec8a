# The processor's name does not tell: toolchain files spell it as they like, and many boards run a 32-bit system on a
# 64-bit kernel.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" TERCEL_FOR_X86_64)
check_cxx_symbol_exists(__aarch64__ "" TERCEL_FOR_AARCH64)
if(NOT (TERCEL_FOR_X86_64 OR TERCEL_FOR_AARCH64) OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(FATAL_ERROR "Tercel needs a 64-bit system on x86-64 or AArch64, but ${CMAKE_CXX_COMPILER} builds for another")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()

# The kernels are vectorised and unrolled by hand, so -O3 would only lengthen the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# Results must not depend on which multiplies and adds the compiler chooses to fuse.
add_compile_options(-ffp-contract=off)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
# GCC 12 reports overlapping copies inside std::string's own concatenation (GCC bug 105329).
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  # These suspect any reference from a call that was given a temporary, and copies inside std::vector.
  add_compile_options(-Wno-dangling-reference -Wno-array-bounds -Wno-stringop-overflow -Wno-stringop-overread)
endif()
if(TERCEL_FOR_AARCH64)
  # GCC would note each std::pair of floats that it passes otherwise than GCC 9 did.
  add_compile_options(-Wno-psabi)
endif()

if(APPLE AND CMAKE_CROSSCOMPILING)
  # CMake asks this machine whether its macOS has run paths, and with no answer links by absolute ones.
  foreach(kind IN ITEMS SHARED_LIBRARY_RUNTIME_C SHARED_LIBRARY_RUNTIME_CXX EXECUTABLE_RUNTIME_CXX)
    set(CMAKE_${kind}_FLAG -Wl,-rpath,)
  endforeach()
endif()

if(TERCEL_WITH_ZIG)
  # See third_party/CMakeLists.txt.
  add_compile_definitions(_LIBCPP_TYPEINFO_COMPARISON_IMPLEMENTATION=2)
  add_link_options(${TERCEL_CROSS_PREFIX}/lib/typeinfo_by_name.o)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With paths relative to the project, its clones share the cache. The rest lets it serve precompiled headers' users.
  set(CMAKE_CXX_COMPILER_LAUNCHER
    env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()
