# Defines attnjit::static, attnjit::shared, and attnjit::attnjit, which is the shared one if BUILD_SHARED_LIBS is on.
# attnjit::c is the same for the C interface. attnjit::emulator is there if the tools were built.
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
  target_link_libraries(attnjit::c INTERFACE $<LINK_ONLY:attnjit::attnjit>)
endif()
