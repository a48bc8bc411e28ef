attnjit_test(docs_tests SOURCES excerpt.cpp markdown.cpp quotes_test.cpp tutorial_test.cpp)
target_compile_definitions(docs_tests PRIVATE ATTNJIT_ROOT="${PROJECT_SOURCE_DIR}")
add_dependencies(docs_tests attnjit_cli decode_loop stand_in_driver)
set_tests_properties(docs_tests PROPERTIES ENVIRONMENT ATTNJIT_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/kernel-cache)
