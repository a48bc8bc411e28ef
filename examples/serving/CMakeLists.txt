add_library(example_machine STATIC machine.cpp)
target_include_directories(example_machine PUBLIC .)
target_link_libraries(example_machine PUBLIC attnjit_emulator attnjit_reference)

foreach(example continuous_batching mla_prefill shared_prefix)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE example_machine)
  add_test(NAME example_${example} COMMAND ${example})
  set_tests_properties(example_${example} PROPERTIES
                       ENVIRONMENT ATTNJIT_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/kernel-cache)
endforeach()
