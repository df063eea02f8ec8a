find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT
  OUTPUT_STRIP_TRAILING_WHITESPACE
  COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED NO_CMAKE_FIND_ROOT_PATH)

nanobind_add_module(
  tercel_python NB_STATIC STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  arrays.cpp
  device_array.cpp
  drop_ins.cpp
  interrupt.cpp
  model.cpp
  module.cpp
  options.cpp
  session.cpp
  values.cpp)
target_link_libraries(tercel_python PRIVATE Tercel::tercel)
unite_by_folder(tercel_python)
if(SKBUILD_SABI_COMPONENT)
  target_compile_options(nanobind-static-abi3 PRIVATE -w)
else()
  target_compile_options(nanobind-static PRIVATE -w)
  if(CMAKE_CROSSCOMPILING)  # The interpreter's own suffix names the system that it runs on. All take this one.
    set_target_properties(tercel_python PROPERTIES SUFFIX .so)
  endif()
endif()

# An ordinary build lays out an importable package: put <build>/python on PYTHONPATH.
set(package_dir ${CMAKE_CURRENT_BINARY_DIR}/tercel)
set_target_properties(
  tercel_python PROPERTIES
  OUTPUT_NAME _core
  LIBRARY_OUTPUT_DIRECTORY ${package_dir})
file(GLOB_RECURSE package_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} tercel/*.py tercel/*.pyi)
foreach(file IN LISTS package_files ITEMS tercel/py.typed)
  configure_file(${file} ${file} COPYONLY)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package_dir}/bin SYMBOLIC)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/tercel ${package_dir}/lib SYMBOLIC)

# libtercel looks for its plugins in its own folder.
if(SKBUILD)
  set(libraries tercel tercel_python)
  if(TERCEL_BUILD_OPENCL)
    list(APPEND libraries tercel_opencl)
  endif()
  set_target_properties(${libraries} PROPERTIES INSTALL_RPATH $ORIGIN)
  set_target_properties(tercel_cli PROPERTIES INSTALL_RPATH $ORIGIN/..)
  install(
    TARGETS ${libraries} tercel_cli
    LIBRARY DESTINATION tercel COMPONENT wheel
    RUNTIME DESTINATION tercel/bin COMPONENT wheel)

  if(TERCEL_CROSS_PREFIX)
    install(DIRECTORY ${TERCEL_CROSS_PREFIX}/licenses DESTINATION tercel COMPONENT wheel)
  endif()

  # A wheel holds no links, so libonnxruntime is there under each of the two names that programs ask for.
  set(drop_ins tercel_delegate tercel_tflite_c tercel_onnxruntime)
  set_target_properties(${drop_ins} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${drop_ins} LIBRARY DESTINATION tercel/lib COMPONENT wheel NAMELINK_SKIP)
  install(FILES $<TARGET_FILE:tercel_onnxruntime> DESTINATION tercel/lib RENAME libonnxruntime.so COMPONENT wheel)
endif()
