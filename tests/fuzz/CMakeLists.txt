# An ordinary build only compiles the fuzz targets, so that they keep up with the code. tests/fuzz/run runs them.
if(NOT ATTNJIT_FUZZ)
  add_library(fuzz_targets OBJECT targets.cpp)
  target_link_libraries(fuzz_targets PRIVATE attnjit_reference)
  return()
endif()

# Only what the readers reach, since instrumented code is slow to build.
set(root ${PROJECT_SOURCE_DIR})
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${root}/src/spec/*.cpp ${root}/src/support/*.cpp ${root}/src/plan/*.cpp
     ${root}/src/codegen/*.cpp)
set_source_files_properties(${PROJECT_BINARY_DIR}/embedded_templates.cpp PROPERTIES GENERATED ON)
add_executable(
  fuzz
  targets.cpp
  ${sources}
  ${PROJECT_BINARY_DIR}/embedded_templates.cpp
  ${root}/src/jit/archive.cpp
  ${root}/src/jit/bundle.cpp
  ${root}/src/jit/bundle_format.cpp
  ${root}/src/jit/disk_cache.cpp
  ${root}/src/runtime/debug/safetensors.cpp
  ${root}/src/runtime/elements.cpp
  ${root}/src/runtime/tensor.cpp
  ${root}/tools/reference/host_tensor.cpp
  ${root}/tools/reference/numbers.cpp
  ${root}/tools/reference/safetensors.cpp)
add_dependencies(fuzz attnjit_templates)
set_target_properties(fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(fuzz PRIVATE ${root}/tools)
target_link_libraries(fuzz PRIVATE attnjit_internals)
if(TARGET fmt::fmt) # Its compiled form halves the build.
  target_compile_options(fuzz PRIVATE -UFMT_HEADER_ONLY)
  target_link_libraries(fuzz PRIVATE fmt::fmt)
endif()
set(sanitizers -fsanitize=fuzzer,address,undefined,float-cast-overflow)
target_compile_options(fuzz PRIVATE ${sanitizers} -fno-sanitize-recover=all -gline-tables-only -D_GLIBCXX_ASSERTIONS)
target_link_options(fuzz PRIVATE ${sanitizers})
