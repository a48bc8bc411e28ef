# `pip install .` turns this on and packs the "python" component. In a plain build, build/python holds the package.
option(ATTNJIT_BUILD_PYTHON "Build the Python package (needs nanobind and DLPack)" OFF)
if(NOT ATTNJIT_BUILD_PYTHON)
  return()
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
# DLPack 1.2 or later. Its makers ship it in the wheel apache-tvm-ffi, and the system's own is often too old.
find_path(ATTNJIT_DLPACK_INCLUDE dlpack/dlpack.h HINTS ${Python_SITEARCH} PATH_SUFFIXES tvm_ffi/include
          NO_CACHE REQUIRED)

# The project's warnings apply to the binding, but not to nanobind's own sources.
get_directory_property(warnings COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")

set(package ${PROJECT_BINARY_DIR}/python/attnjit)
file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(attnjit_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
set_target_properties(attnjit_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
target_compile_options(attnjit_python PRIVATE ${warnings})
target_include_directories(attnjit_python SYSTEM PRIVATE ${ATTNJIT_DLPACK_INCLUDE})
target_link_libraries(attnjit_python PRIVATE attnjit_core attnjit_emulator attnjit_reference)

if(SKBUILD)
  install(TARGETS attnjit_python LIBRARY DESTINATION attnjit COMPONENT python)
  install(TARGETS attnjit_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
else()
  add_custom_target(attnjit_python_files
                    COMMAND ${CMAKE_COMMAND} -E copy_directory ${CMAKE_CURRENT_SOURCE_DIR}/attnjit ${package})
  add_dependencies(attnjit_python attnjit_python_files)
endif()
