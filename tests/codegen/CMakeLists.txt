attnjit_test(codegen_tests SOURCES pruning_test.cpp source_test.cpp)
