# What users wrote and stored with each release. The files in a release's folder never change.
attnjit_test(compat_tests SOURCES stored_test.cpp LIBRARIES attnjit_test_support)
target_compile_definitions(compat_tests PRIVATE ATTNJIT_RELEASES="${CMAKE_CURRENT_SOURCE_DIR}")

function(released_program program)
  add_executable(${program} ${ARGN})
  add_test(NAME ${program} COMMAND ${program})
  set_tests_properties(${program} PROPERTIES ENVIRONMENT ATTNJIT_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/kernel-cache)
endfunction()

released_program(compat_0.2.0_serve 0.2.0/c/serve.c 0.2.0/c/machine.c)
target_link_libraries(compat_0.2.0_serve PRIVATE attnjit::c attnjit::emulator m ${CMAKE_DL_LIBS})

file(GLOB programs CONFIGURE_DEPENDS */embed/*.cpp */serving/*.cpp)
foreach(source IN LISTS programs)
  string(REGEX REPLACE ".*/([0-9.]+)/[a-z]+/([a-z_]+)\\.cpp" "compat_\\1_\\2" program ${source})
  released_program(${program} ${source})
  target_link_libraries(${program} PRIVATE example_machine)
endforeach()
