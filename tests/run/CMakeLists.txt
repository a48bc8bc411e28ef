attnjit_test(run_tests SOURCES tensor_file_test.cpp bench_test.cpp dump_test.cpp
             LIBRARIES attnjit_bench attnjit_test_support)
