file(GLOB sources CONFIGURE_DEPENDS *.cpp)
attnjit_test(cache_tests SOURCES ${sources} LIBRARIES attnjit_test_support)
