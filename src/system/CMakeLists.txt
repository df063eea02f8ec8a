# Each header here has its definitions in the folder of each system. Linux and macOS share those in posix, and
# macOS and Windows those in leaseless.
if(WIN32)
  set(folders leaseless windows)
elseif(APPLE)
  set(folders leaseless posix macos)
else()
  set(folders posix linux)
endif()
list(TRANSFORM folders APPEND /*.cpp)
file(GLOB sources CONFIGURE_DEPENDS *.cpp ${folders})
if(TERCEL_STATIC)
  list(FILTER sources EXCLUDE REGEX /libraries\\.cpp$)  # It loads no plugins.
endif()

add_library(tercel_system OBJECT ${sources})
target_include_directories(tercel_system PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tercel_system PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
unite_by_folder(tercel_system)
if(WIN32)
  target_compile_definitions(tercel_system PRIVATE NOMINMAX WIN32_LEAN_AND_MEAN)
  target_link_libraries(tercel_system PUBLIC api-ms-win-core-synch-l1-2-0)
endif()
