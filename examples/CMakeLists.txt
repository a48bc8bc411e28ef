add_subdirectory(c)
add_subdirectory(embed)
add_subdirectory(serving)
add_subdirectory(tutorial)

add_test(NAME example_c COMMAND serve)
set_tests_properties(example_c PROPERTIES ENVIRONMENT ATTNJIT_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/kernel-cache)
