attnjit_test(spec_tests SOURCES spec_test.cpp rope_test.cpp model_test.cpp model_layers_test.cpp
  model_sparse_test.cpp)
