# tests/docs runs it, with the other commands of docs/tutorial.md.
add_executable(decode_loop decode_loop.cpp graph.cpp toy_model.cpp)
target_link_libraries(decode_loop PRIVATE example_machine)
