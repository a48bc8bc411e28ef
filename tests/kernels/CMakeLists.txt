add_library(attnjit_kernel_checks STATIC check.cpp)
target_link_libraries(attnjit_kernel_checks PUBLIC attnjit_test_support)

attnjit_test(
  kernel_tests
  SOURCES batches_test.cpp check_batch_test.cpp compile_test.cpp edges_test.cpp launches_test.cpp lengths_test.cpp
          property_test.cpp refusals_test.cpp schedule_test.cpp variants.cpp variants_test.cpp
  LIBRARIES attnjit_kernel_checks attnjit_bench)
attnjit_test(acceptance_tests SOURCES acceptance_test.cpp LIBRARIES attnjit_kernel_checks)
