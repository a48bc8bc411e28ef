# Builds inside attnjit's tree, or alone against an installed attnjit:
#   cmake -S examples/embed -B /tmp/embed -DCMAKE_PREFIX_PATH=PREFIX && cmake --build /tmp/embed
cmake_minimum_required(VERSION 3.22)
project(attnjit_embed LANGUAGES CXX)

if(NOT TARGET attnjit::attnjit)
  find_package(attnjit 0.1 REQUIRED)
endif()

add_executable(embed embed.cpp)
target_compile_features(embed PRIVATE cxx_std_20)
target_link_libraries(embed PRIVATE attnjit::attnjit ${CMAKE_DL_LIBS})
add_test(NAME example_embed COMMAND embed)
