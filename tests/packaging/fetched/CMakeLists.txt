# A project that gets attnjit from a git URL, and builds the embedding example with it.
cmake_minimum_required(VERSION 3.22)
project(engine LANGUAGES CXX)

include(FetchContent)
FetchContent_Declare(attnjit GIT_REPOSITORY ${URL} GIT_TAG ${TAG})
FetchContent_MakeAvailable(attnjit)

add_subdirectory(embed)
