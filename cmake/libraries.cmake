# The sources are compiled once, into attnjit_core. The static and the shared library are made of the same objects.

file(GLOB_RECURSE templates CONFIGURE_DEPENDS templates/*)
add_custom_command(
  OUTPUT embedded_templates.cpp
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/templates -DOUTPUT=embedded_templates.cpp -P
          ${PROJECT_SOURCE_DIR}/cmake/embed_templates.cmake
  DEPENDS ${templates} cmake/embed_templates.cmake
  VERBATIM)
add_custom_target(attnjit_templates DEPENDS embedded_templates.cpp)

# The internal headers, and the libraries that they use.
add_library(attnjit_internals INTERFACE)
target_include_directories(attnjit_internals INTERFACE include src templates)
target_include_directories(attnjit_internals SYSTEM INTERFACE ${ATTNJIT_CUDA_INCLUDE})
target_link_libraries(attnjit_internals INTERFACE fmt::fmt-header-only nlohmann_json::nlohmann_json attnjit::xxhash
                                                  Threads::Threads ${CMAKE_DL_LIBS})

# For the tools and tests in this tree.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(attnjit_core STATIC ${sources} embedded_templates.cpp)
target_link_libraries(attnjit_core PUBLIC attnjit_internals)
# Where to look for NVRTC at run time, among other places. A wheel is built with headers from a temporary folder.
get_filename_component(cuda_prefix ${ATTNJIT_CUDA_INCLUDE} DIRECTORY)
if(SKBUILD)
  set(cuda_prefix /usr/local/cuda)
endif()
set_source_files_properties(src/jit/find_nvrtc.cpp PROPERTIES COMPILE_DEFINITIONS ATTNJIT_CUDA_PREFIX="${cuda_prefix}")
set_source_files_properties(src/planner.cpp PROPERTIES COMPILE_DEFINITIONS ATTNJIT_VERSION="${PROJECT_VERSION}")

# For other projects: attnjit::static and attnjit::shared.
include(GNUInstallDirs)
foreach(kind IN ITEMS static shared)
  string(TOUPPER ${kind} type)
  add_library(attnjit_${kind} ${type} $<TARGET_OBJECTS:attnjit_core>)
  add_library(attnjit::${kind} ALIAS attnjit_${kind})
  add_dependencies(attnjit_${kind} attnjit_core)
  set_target_properties(attnjit_${kind} PROPERTIES OUTPUT_NAME attnjit EXPORT_NAME ${kind} LINKER_LANGUAGE CXX)
  if(NOT ATTNJIT_INSTALL)
    set_target_properties(attnjit_${kind} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
  target_compile_features(attnjit_${kind} INTERFACE cxx_std_20)
  target_include_directories(attnjit_${kind} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                       $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(attnjit_${kind} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

# Before 1.0, each minor version may break the ABI.
set_target_properties(
  attnjit_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                            LINK_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_link_options(attnjit_shared PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)

if(BUILD_SHARED_LIBS)
  add_library(attnjit::attnjit ALIAS attnjit_shared)
else()
  add_library(attnjit::attnjit ALIAS attnjit_static)
endif()
