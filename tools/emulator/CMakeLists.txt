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

# For the tools and tests in this tree.
add_library(
  attnjit_emulator STATIC
  copies.cpp
  device.cpp
  emulator.cpp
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

# For other projects: attnjit::emulator. It is a shared library, so that it can carry Boost.Context and the two internal
# files of attnjit that it uses, and hide them. It works beside either of attnjit's libraries.
add_library(attnjit_emulator_shared SHARED c_emulator.cpp $<TARGET_OBJECTS:attnjit_emulator>
            ${PROJECT_SOURCE_DIR}/src/plan/target.cpp ${PROJECT_SOURCE_DIR}/src/support/formatted.cpp)
add_library(attnjit::emulator ALIAS attnjit_emulator_shared)
add_dependencies(attnjit_emulator_shared attnjit_emulator)
target_include_directories(attnjit_emulator_shared INTERFACE ${public_headers})
target_link_libraries(attnjit_emulator_shared PRIVATE attnjit_shared attnjit_internals Boost::context)
target_link_options(attnjit_emulator_shared PRIVATE LINKER:--no-undefined)
set_target_properties(attnjit_emulator_shared PROPERTIES OUTPUT_NAME attnjit_emulator EXPORT_NAME emulator
                                                         INSTALL_RPATH $ORIGIN)
attnjit_publish(attnjit_emulator_shared)
