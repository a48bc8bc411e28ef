file(GLOB sources CONFIGURE_DEPENDS *.cpp)
attnjit_test(c_tests SOURCES ${sources} layout.c LIBRARIES attnjit_c_interface attnjit::emulator attnjit_test_support)
target_compile_definitions(c_tests PRIVATE ATTNJIT_ROOT="${PROJECT_SOURCE_DIR}")
target_compile_options(c_tests PRIVATE -Wno-missing-field-initializers "$<$<COMPILE_LANGUAGE:C>:-std=c99;-pedantic>")
# Apart, so that the compiler does not see `new` call `malloc`.
set_source_files_properties(heap.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
