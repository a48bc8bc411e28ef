# What the library is built with. All of it is headers, so a program that links attnjit needs none of it.
include(FetchContent)

# Defines TARGET from a release of a header-only library, for a machine that has no package of it.
function(attnjit_fetch_headers target repository tag folder)
  get_filename_component(name ${repository} NAME)
  message(STATUS "${name} is not installed, so ${tag} comes from ${repository}")
  FetchContent_Declare(attnjit_${name} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON
                       SOURCE_SUBDIR only-the-headers)
  FetchContent_MakeAvailable(attnjit_${name})
  string(TOLOWER attnjit_${name} content)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${${content}_SOURCE_DIR}/${folder})
endfunction()

find_package(Threads REQUIRED)

if(NOT TARGET fmt::fmt-header-only)
  find_package(fmt 8 QUIET)
endif()
if(NOT TARGET fmt::fmt-header-only)
  attnjit_fetch_headers(fmt::fmt-header-only https://github.com/fmtlib/fmt 10.2.1 include)
  target_compile_definitions(fmt::fmt-header-only INTERFACE FMT_HEADER_ONLY=1)
endif()

if(NOT TARGET nlohmann_json::nlohmann_json)
  find_package(nlohmann_json 3.10 QUIET)
endif()
if(NOT TARGET nlohmann_json::nlohmann_json)
  attnjit_fetch_headers(nlohmann_json::nlohmann_json https://github.com/nlohmann/json v3.11.3 include)
endif()

find_path(ATTNJIT_XXHASH_INCLUDE xxhash.h)
if(ATTNJIT_XXHASH_INCLUDE)
  add_library(attnjit::xxhash INTERFACE IMPORTED)
  target_include_directories(attnjit::xxhash INTERFACE ${ATTNJIT_XXHASH_INCLUDE})
else()
  attnjit_fetch_headers(attnjit::xxhash https://github.com/Cyan4973/xxHash v0.8.2 .)
endif()

# Only the driver's declarations. The driver itself and NVRTC are opened at run time.
set(wheel_prefixes "")
foreach(prefix IN ITEMS $ENV{VIRTUAL_ENV} $ENV{CONDA_PREFIX})
  file(GLOB found ${prefix}/lib/python3*/site-packages/nvidia/cu13
       ${prefix}/lib/python3*/site-packages/nvidia/cuda_runtime)
  list(APPEND wheel_prefixes ${found})
endforeach()
find_path(
  ATTNJIT_CUDA_INCLUDE cudaTypedefs.h
  HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH ENV CONDA_PREFIX ${wheel_prefixes} /usr/local/cuda /opt/cuda
  PATH_SUFFIXES include targets/x86_64-linux/include targets/sbsa-linux/include nvidia/cu13/include)
if(NOT ATTNJIT_CUDA_INCLUDE)
  message(FATAL_ERROR "cuda.h and cudaTypedefs.h of CUDA 12 or 13 were not found. Install a CUDA toolkit, conda-forge's "
                      "cuda-cudart-dev or the nvidia-cuda-runtime wheel, or name their folder in ATTNJIT_CUDA_INCLUDE.")
endif()
