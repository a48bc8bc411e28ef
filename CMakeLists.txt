cmake_minimum_required(VERSION 3.22)
project(attnjit VERSION 0.1.0 DESCRIPTION "Attention kernels generated for one layer at a time" LANGUAGES CXX)

option(ATTNJIT_BUILD_TOOLS "Build the command line and the emulator" ${PROJECT_IS_TOP_LEVEL})
option(ATTNJIT_BUILD_TESTS "Build the tests and the examples" ${PROJECT_IS_TOP_LEVEL})
option(ATTNJIT_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${ATTNJIT_WERROR}>:-Werror>)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_path(ATTNJIT_XXHASH_INCLUDE xxhash.h REQUIRED)
find_path(ATTNJIT_CUDA_INCLUDE cuda.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES include REQUIRED)

file(GLOB_RECURSE templates CONFIGURE_DEPENDS templates/*)
add_custom_command(
  OUTPUT embedded_templates.cpp
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/templates -DOUTPUT=embedded_templates.cpp -P
          ${PROJECT_SOURCE_DIR}/cmake/embed_templates.cmake
  DEPENDS ${templates} cmake/embed_templates.cmake
  VERBATIM)

# The library with its internal headers, for the tools and tests in this tree.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(attnjit_core STATIC ${sources} embedded_templates.cpp)
target_include_directories(attnjit_core PUBLIC include src templates)
target_include_directories(attnjit_core SYSTEM PUBLIC ${ATTNJIT_CUDA_INCLUDE} ${ATTNJIT_XXHASH_INCLUDE})
target_link_libraries(attnjit_core PUBLIC fmt::fmt-header-only nlohmann_json::nlohmann_json Threads::Threads
                                          ${CMAKE_DL_LIBS})
get_filename_component(cuda_prefix ${ATTNJIT_CUDA_INCLUDE} DIRECTORY)
set_source_files_properties(src/jit/find_nvrtc.cpp PROPERTIES COMPILE_DEFINITIONS ATTNJIT_CUDA_PREFIX="${cuda_prefix}")
set_source_files_properties(src/planner.cpp PROPERTIES COMPILE_DEFINITIONS ATTNJIT_VERSION="${PROJECT_VERSION}")

if(ATTNJIT_BUILD_TOOLS OR ATTNJIT_BUILD_TESTS)
  add_subdirectory(tools)
endif()
if(ATTNJIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
