# Engines that test with an installed attnjit and no GPU.
cmake_minimum_required(VERSION 3.22)
project(engine LANGUAGES CXX)

if(NOT TARGET attnjit::emulator)
  find_package(attnjit 0.2 REQUIRED)
endif()

add_executable(in_cpp20 in_cpp20.cpp)
target_link_libraries(in_cpp20 PRIVATE attnjit::attnjit attnjit::emulator)

foreach(abi 0 1)
  add_executable(in_cpp17_abi${abi} in_cpp17.cpp)
  set_target_properties(in_cpp17_abi${abi} PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
  target_compile_definitions(in_cpp17_abi${abi} PRIVATE _GLIBCXX_USE_CXX11_ABI=${abi})
  target_link_libraries(in_cpp17_abi${abi} PRIVATE attnjit::c attnjit::emulator)
endforeach()
