find_package(CLI11 QUIET)
if(NOT TARGET CLI11::CLI11)
  attnjit_fetch_headers(CLI11::CLI11 https://github.com/CLIUtils/CLI11 v2.4.2 include)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(attnjit_cli ${sources})
set_target_properties(attnjit_cli PROPERTIES OUTPUT_NAME attnjit RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(attnjit_cli PRIVATE ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(attnjit_cli PRIVATE attnjit_bench attnjit_emulator CLI11::CLI11)
# CLI11 is slow to optimise, and gains nothing from it.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
