add_subdirectory(embed)
add_subdirectory(serving)
add_subdirectory(tutorial)
