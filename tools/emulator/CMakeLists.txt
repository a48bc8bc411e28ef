set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.69 CONFIG REQUIRED COMPONENTS context)

# The files under host/ are compiled with each kernel, so the library carries their text.
file(GLOB_RECURSE host_paths CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/host host/*)
set(host_files "")
foreach(path IN LISTS host_paths)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS host/${path})
  file(READ host/${path} text)
  string(APPEND host_files "{\"${path}\", R\"host(${text})host\"},\n")
endforeach()
file(CONFIGURE OUTPUT host_files.inc CONTENT "@host_files@" @ONLY)

add_library(
  attnjit_emulator STATIC
  copies.cpp
  device.cpp
  fiber.cpp
  global_memory.cpp
  grid.cpp
  host_compiler.cpp
  host_source.cpp
  mbarrier.cpp
  module.cpp
  multiply.cpp
  products.cpp
  tensor_map.cpp
  thread.cpp)
target_include_directories(attnjit_emulator PUBLIC .. PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(attnjit_emulator PUBLIC attnjit_core PRIVATE Boost::context)
target_compile_options(attnjit_emulator PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2>)
