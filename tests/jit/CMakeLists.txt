# The test binaries carry the kept bundle, so that they run anywhere.
file(READ format1.bundle hex HEX)
string(REGEX REPLACE ".." "\\\\x\\0" escaped ${hex})
file(SIZE ${CMAKE_CURRENT_SOURCE_DIR}/format1.bundle size)
file(CONFIGURE OUTPUT format1_bundle.h @ONLY
     CONTENT "#pragma once\n#include <string_view>\n\
inline constexpr std::string_view format1_bundle{\"@escaped@\", @size@};\n")
add_library(kept_bundle INTERFACE)
target_include_directories(kept_bundle SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR})

attnjit_test(cache_stress_tests SOURCES cache_test.cpp)
attnjit_test(jit_tests SOURCES abi_test.cpp identity_test.cpp planner_test.cpp LIBRARIES kept_bundle)
