include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/attnjit)
install(TARGETS attnjit_static attnjit_shared EXPORT attnjit)
install(DIRECTORY include/attnjit TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
if(TARGET attnjit_cli)
  install(TARGETS attnjit_cli)
endif()

install(EXPORT attnjit NAMESPACE attnjit:: FILE attnjit-targets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(attnjit-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/attnjit-config.cmake ${PROJECT_BINARY_DIR}/attnjit-config-version.cmake DESTINATION ${package_dir})

# Paths relative to the .pc file let the installation be moved, as an unpacked archive is.
file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/attnjit.pc.in attnjit.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/attnjit.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME attnjit-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_VERBATIM_VARIABLES ON)
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "/\\.git" "/build(-[^/]*)?/" "/dist/")
  include(CPack)
endif()
