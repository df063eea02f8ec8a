find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT
  OUTPUT_STRIP_TRAILING_WHITESPACE
  COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(tercel_python NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS arrays.cpp module.cpp)
target_link_libraries(tercel_python PRIVATE Tercel::tercel)
target_compile_options(nanobind-static PRIVATE -w)

# An ordinary build lays out an importable package: put <build>/python on PYTHONPATH.
set(package_dir ${CMAKE_CURRENT_BINARY_DIR}/tercel)
set_target_properties(
  tercel_python PROPERTIES
  OUTPUT_NAME _core
  LIBRARY_OUTPUT_DIRECTORY ${package_dir}
  INSTALL_RPATH $ORIGIN)
foreach(file __init__.py _core.pyi py.typed)
  configure_file(tercel/${file} ${package_dir}/${file} COPYONLY)
endforeach()

if(SKBUILD)
  install(TARGETS tercel tercel_python LIBRARY DESTINATION tercel)
endif()
