# Defines attnjit::static, attnjit::shared, and attnjit::attnjit, which is the shared one if BUILD_SHARED_LIBS is on.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/attnjit-targets.cmake")

if(NOT TARGET attnjit::attnjit)
  add_library(attnjit::attnjit INTERFACE IMPORTED)
  if(BUILD_SHARED_LIBS)
    target_link_libraries(attnjit::attnjit INTERFACE attnjit::shared)
  else()
    target_link_libraries(attnjit::attnjit INTERFACE attnjit::static)
  endif()
endif()
