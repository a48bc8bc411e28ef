add_library(attnjit_test_support STATIC concurrent.cpp graph.cpp rig.cpp shared_gpu.cpp)
target_include_directories(attnjit_test_support PUBLIC ..)
target_link_libraries(attnjit_test_support PUBLIC attnjit_emulator attnjit_reference GTest::gtest)
