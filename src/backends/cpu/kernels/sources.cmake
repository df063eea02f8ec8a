# The lists of kernels that ../CMakeLists.txt compiles for each instruction set, and the options of single files.

# GCC interleaves independent vectors' operations only when it is asked to schedule them.
set_source_files_properties(kernels/elementwise/binary.cpp kernels/elementwise/elementwise.cpp
  kernels/elementwise/half_unary.cpp kernels/reduction/reduce.cpp
  PROPERTIES COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns>")

# At -O2 GCC vectorises only loops without a remainder, and no choice between floats that might have raised a flag.
set_source_files_properties(kernels/elementwise/typed_kernels.cpp PROPERTIES COMPILE_OPTIONS
  "-ftree-vectorize;-fno-trapping-math;$<$<CXX_COMPILER_ID:GNU>:--param=vect-epilogues-nomask=0>")

# The layers have no multiply-add of doubles.
set_source_files_properties(kernels/products/typed_product.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)

if(TERCEL_FOR_X86_64)
  # These tiles have no register to spare with AVX2, and GCC's merging of variables costs them one.
  set_source_files_properties(kernels/products/byte_pair_gemm.cpp kernels/products/integer_gemm.cpp
    PROPERTIES COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fno-tree-coalesce-vars>")
else()
  # These tiles fill NEON's registers. If GCC allots them loop by loop, the loop over a depth's remainder spills.
  set_source_files_properties(kernels/products/byte_gemm.cpp kernels/products/gemm.cpp kernels/products/integer_gemm.cpp
    PROPERTIES COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fira-region=one>")
  # So does float16's main loop, if GCC schedules before it allots.
  set_property(SOURCE kernels/products/gemm.cpp
    APPEND PROPERTY COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>")
endif()

set(real_kernels
  kernels/convolution/depthwise.cpp
  kernels/convolution/winograd.cpp
  kernels/elementwise/binary.cpp
  kernels/elementwise/epilogue.cpp
  kernels/products/gemm.cpp
  kernels/reduction/blend.cpp
  kernels/table.cpp
)
set(byte_kernels kernels/compressed/byte_products.cpp kernels/convolution/byte_depthwise.cpp kernels/products/byte_gemm.cpp)
set(x86_kernels ${byte_kernels} kernels/products/byte_pair_gemm.cpp)
set(bfloat16_kernels kernels/products/gemm.cpp)
set(amx_kernels kernels/compressed/amx_products.cpp kernels/products/bfloat16_amx.cpp kernels/products/byte_amx.cpp)
set(base_kernels
  ${real_kernels}
  kernels/attention/decoding.cpp
  kernels/attention/flash.cpp
  kernels/attention/rotary.cpp
  kernels/compressed/float_products.cpp
  kernels/compressed/pair_products.cpp
  kernels/compressed/row_steps.cpp
  kernels/elementwise/elementwise.cpp
  kernels/elementwise/typed_kernels.cpp
  kernels/reduction/arg_extreme.cpp
  kernels/convolution/integer_depthwise.cpp
  kernels/convolution/integer_winograd.cpp
  kernels/convolution/planar.cpp
  kernels/products/integer_gemm.cpp
  kernels/reduction/reduce.cpp
  kernels/quantized/quantized_kernels.cpp
  kernels/signals/fft.cpp
  kernels/movement/transpose.cpp
  kernels/movement/transpose_bytes.cpp
  kernels/products/typed_product.cpp
  kernels/products/vector_product.cpp
)
set(half_kernels
  ${real_kernels}
  kernels/attention/half_flash.cpp
  kernels/elementwise/half_unary.cpp
  kernels/movement/transpose_halves.cpp
  kernels/reduction/half_maximum.cpp
)
