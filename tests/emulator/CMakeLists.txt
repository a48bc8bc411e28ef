attnjit_test(emulator_tests SOURCES faults_test.cpp instructions_test.cpp snippet.cpp
             LIBRARIES attnjit_emulator attnjit_reference)
