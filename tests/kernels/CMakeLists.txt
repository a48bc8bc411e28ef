add_library(attnjit_kernel_checks STATIC check.cpp)
target_link_libraries(attnjit_kernel_checks PUBLIC attnjit_test_support)

# The test binary carries the text of the extensions, so that it runs anywhere.
foreach(extension IN ITEMS striped unsigned)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS extensions/${extension}.cuh)
  file(READ extensions/${extension}.cuh text)
  string(APPEND extensions "constexpr const char* ${extension}_cuh = R\"file(${text})file\";\n")
endforeach()
file(CONFIGURE OUTPUT extensions.h CONTENT "@extensions@" @ONLY)

attnjit_test(
  kernel_tests
  SOURCES batches_test.cpp check_batch_test.cpp compile_test.cpp copy_test.cpp edges_test.cpp extensions_test.cpp
          launches_test.cpp lengths_test.cpp masks_test.cpp property_test.cpp refusals_test.cpp schedule_test.cpp
          sharing_test.cpp survey_test.cpp variants.cpp variants_test.cpp
  LIBRARIES attnjit_kernel_checks attnjit_bench)
target_include_directories(kernel_tests SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
attnjit_test(acceptance_tests SOURCES acceptance_test.cpp LIBRARIES attnjit_kernel_checks)
