add_executable(attnjit_editor main.cpp)
target_link_libraries(attnjit_editor PRIVATE attnjit_core)

add_custom_command(
  OUTPUT ${PROJECT_BINARY_DIR}/editor/compile_commands.json
  COMMAND attnjit_editor ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/editor
  DEPENDS attnjit_editor
  VERBATIM)
add_custom_target(editor ALL DEPENDS ${PROJECT_BINARY_DIR}/editor/compile_commands.json)
