# The sources are compiled once, into attnjit_core and attnjit_c_interface. The static and the shared library are made
# of the same objects.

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
file(GLOB c_interface_sources CONFIGURE_DEPENDS src/c/*.cpp)
list(REMOVE_ITEM sources ${c_interface_sources})
add_library(attnjit_core STATIC ${sources} embedded_templates.cpp)
target_link_libraries(attnjit_core PUBLIC attnjit_internals)
# Where to look for NVRTC at run time, among other places. A wheel is built with headers from a temporary folder.
get_filename_component(cuda_prefix ${ATTNJIT_CUDA_INCLUDE} DIRECTORY)
if(SKBUILD)
  set(cuda_prefix /usr/local/cuda)
endif()
set_source_files_properties(src/jit/find_nvrtc.cpp PROPERTIES COMPILE_DEFINITIONS ATTNJIT_CUDA_PREFIX="${cuda_prefix}")
set_source_files_properties(src/planner.cpp PROPERTIES COMPILE_DEFINITIONS ATTNJIT_VERSION="${PROJECT_VERSION}")

add_library(attnjit_c_interface OBJECT EXCLUDE_FROM_ALL ${c_interface_sources})
target_link_libraries(attnjit_c_interface PRIVATE attnjit_internals)
# The C structs have no default values, and what an initialiser leaves out is zero.
target_compile_options(attnjit_c_interface PRIVATE -Wno-missing-field-initializers)

# For other projects: attnjit::static and attnjit::shared.
include(GNUInstallDirs)
set(public_headers $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
foreach(kind IN ITEMS static shared)
  string(TOUPPER ${kind} type)
  add_library(attnjit_${kind} ${type} $<TARGET_OBJECTS:attnjit_core> $<TARGET_OBJECTS:attnjit_c_interface>)
  add_library(attnjit::${kind} ALIAS attnjit_${kind})
  add_dependencies(attnjit_${kind} attnjit_core)
  set_target_properties(attnjit_${kind} PROPERTIES OUTPUT_NAME attnjit EXPORT_NAME ${kind} LINKER_LANGUAGE CXX)
  if(NOT ATTNJIT_INSTALL)
    set_target_properties(attnjit_${kind} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
  target_compile_features(attnjit_${kind} INTERFACE cxx_std_20)
  target_include_directories(attnjit_${kind} INTERFACE ${public_headers})
  target_link_libraries(attnjit_${kind} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

# A C compiler does not link the C++ library by itself.
set(cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER cxx_runtime INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
foreach(library IN LISTS cxx_runtime)
  target_link_libraries(attnjit_static INTERFACE $<$<NOT:$<LINK_LANGUAGE:CXX>>:${library}>)
endforeach()

# Gives a shared library its soname, and exports only the public API. Before 1.0, each minor version may break the ABI.
function(attnjit_publish target)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION} LINK_DEPENDS ${exports}
                                             SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
endfunction()
attnjit_publish(attnjit_shared)

if(BUILD_SHARED_LIBS)
  add_library(attnjit::attnjit ALIAS attnjit_shared)
else()
  add_library(attnjit::attnjit ALIAS attnjit_static)
endif()

# The same library for programs that include only <attnjit/c.h>, and so need no C++20.
add_library(attnjit_c INTERFACE)
add_library(attnjit::c ALIAS attnjit_c)
set_target_properties(attnjit_c PROPERTIES EXPORT_NAME c)
target_include_directories(attnjit_c INTERFACE ${public_headers})
target_link_libraries(attnjit_c INTERFACE $<BUILD_INTERFACE:$<LINK_ONLY:attnjit::attnjit>>)
