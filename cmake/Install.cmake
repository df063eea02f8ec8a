# What `cmake --install` and CPack lay out. Every path in it is relative, so the prefix can be moved.

if(APPLE)
  set(origin @loader_path)
else()
  set(origin $ORIGIN)
endif()

set(libraries tercel)
set(left_out_headers PATTERN cl EXCLUDE)
if(TARGET tercel_opencl)
  list(APPEND libraries tercel_opencl)
  set(left_out_headers "")
  set_target_properties(tercel_opencl PROPERTIES EXPORT_NAME opencl INSTALL_RPATH ${origin})
endif()

if(LINUX AND NOT TERCEL_STATIC)
  foreach(library IN LISTS libraries)
    target_link_options(${library} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
    set_property(TARGET ${library} APPEND PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/exports.map)
  endforeach()
endif()

# A wheel cannot hold the links of a versioned library. python/CMakeLists.txt lays it out.
if(SKBUILD)
  return()
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Tercel)

# The C++ API's structs may grow in a minor release. Source stays compatible, but programs are then linked again.
set_target_properties(${libraries} PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
install(TARGETS ${libraries} EXPORT TercelTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TERCEL_BUILD_DROP_INS)
  install(TARGETS tercel_delegate tercel_tflite_c tercel_onnxruntime DESTINATION ${CMAKE_INSTALL_LIBDIR}/tercel)
endif()
# All that is installed, without the tests.
add_custom_target(tercel_installed
  DEPENDS ${libraries} $<TARGET_NAME_IF_EXISTS:tercel_cli> $<TARGET_NAME_IF_EXISTS:tercel_drop_ins>)
install(DIRECTORY include/tercel TYPE INCLUDE ${left_out_headers})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/tercel RENAME copyright)

if(TERCEL_STATIC)
  # A C program is linked by a driver that knows nothing of C++.
  set(runtime_flags " -lpcre2-8 -lstdc++ -lm -pthread")
  target_link_libraries(tercel INTERFACE "$<INSTALL_INTERFACE:pcre2-8;stdc++;m;-pthread>")
endif()

if(TERCEL_BUILD_CLI)
  set_target_properties(tercel_cli PROPERTIES EXPORT_NAME cli)
  if(NOT TERCEL_STATIC)
    set_target_properties(tercel_cli PROPERTIES INSTALL_RPATH ${origin}/${lib_from_bin})
  endif()
  install(TARGETS tercel_cli EXPORT TercelTargets)
endif()

install(EXPORT TercelTargets NAMESPACE Tercel:: DESTINATION ${package_dir})
configure_package_config_file(cmake/TercelConfig.cmake.in package/TercelConfig.cmake
  INSTALL_DESTINATION ${package_dir} NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(package/TercelConfigVersion.cmake COMPATIBILITY SameMajorVersion)
configure_file(cmake/tercel.pc.in package/tercel.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/TercelConfig.cmake ${PROJECT_BINARY_DIR}/package/TercelConfigVersion.cmake
  DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/package/tercel.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_NAME tercel)
  set(CPACK_PACKAGE_CONTACT "The Tercel authors")
  set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The inference engine's libraries, C and C++ headers, and command.")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "opencl-icd, ocl-icd-libopencl1, opencl-c-headers")
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
  if(NOT CMAKE_CROSSCOMPILING)
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  elseif(TERCEL_FOR_AARCH64)
    # Left to itself, CPack would ask this machine's dpkg.
    set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
    set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6, libstdc++6")
  endif()
  include(CPack)
endif()
