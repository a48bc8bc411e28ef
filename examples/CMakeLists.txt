add_subdirectory(embed)
add_subdirectory(serving)
