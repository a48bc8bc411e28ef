find_package(GTest REQUIRED)

# attnjit_test(NAME SOURCES a.cpp ... [LIBRARIES target ...]) builds tests/NAME and registers it as one CTest test, so
# that its cases share a process and the kernels that they load.
function(attnjit_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE attnjit_core ${arg_LIBRARIES} GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS lists)
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
# tests/packaging/run builds it against an installation. Here it only gives clang-tidy its flags.
add_subdirectory(packaging/engine EXCLUDE_FROM_ALL)
