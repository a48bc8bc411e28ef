# Builds inside attnjit's tree, or alone against an installed attnjit:
#   cmake -S examples/c -B /tmp/serve -DCMAKE_PREFIX_PATH=PREFIX && cmake --build /tmp/serve
cmake_minimum_required(VERSION 3.22)
project(attnjit_serve LANGUAGES C)

if(NOT TARGET attnjit::c)
  find_package(attnjit 0.2 REQUIRED)
endif()

add_executable(serve serve.c machine.c)
set_target_properties(serve PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(serve PRIVATE attnjit::c attnjit::emulator m ${CMAKE_DL_LIBS})
