attnjit_test(reference_tests SOURCES numbers_test.cpp attend_test.cpp generate_test.cpp naive_test.cpp
             LIBRARIES attnjit_reference attnjit_emulator)
