# Each release of ONNX Runtime gives its symbols a version of their own, such as OrtGetApiBase@VERS_1.28.2, and the loader
# refuses a library that lacks the one that a program was linked against. So Tercel's has every likely one, past and future.

set(ort_version 1.32.0)
set(ort_symbols OrtGetApiBase OrtSessionOptionsAppendExecutionProvider_CPU)
set(own_symbols tercel_ort_api_base tercel_ort_append_cpu)

set(script "VERS_${ort_version} { global: Ort*; local: *; };\n")
set(header "#pragma once\n#define TERCEL_ORT_VERSION \"${ort_version}\"\n")
foreach(minor RANGE 4 60)
  foreach(patch RANGE 0 9)
    set(node VERS_1.${minor}.${patch})
    set(binding @@)
    if(NOT node STREQUAL VERS_${ort_version})
      set(binding @)
      string(APPEND script "${node} {};\n")
    endif()
    foreach(own name IN ZIP_LISTS own_symbols ort_symbols)
      string(APPEND header "asm(\".symver ${own}, ${name}${binding}${node}\");\n")
    endforeach()
  endforeach()
endforeach()

# Unlike file(WRITE), this leaves an unchanged file's time alone.
file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/onnxruntime.map CONTENT "${script}")
file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/symbol_versions.h CONTENT "${header}")
