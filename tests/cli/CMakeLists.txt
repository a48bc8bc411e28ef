attnjit_test(cli_tests SOURCES cli_test.cpp LIBRARIES kept_bundle)
add_dependencies(cli_tests attnjit_cli)
