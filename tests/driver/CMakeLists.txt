add_library(stand_in_driver SHARED stand_in.cpp)
target_include_directories(stand_in_driver SYSTEM PRIVATE ${ATTNJIT_CUDA_INCLUDE})
set_target_properties(stand_in_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default
                                                 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/stand-in)

attnjit_test(driver_tests SOURCES driver_test.cpp LIBRARIES attnjit_bench attnjit_test_support)
add_dependencies(driver_tests stand_in_driver)
