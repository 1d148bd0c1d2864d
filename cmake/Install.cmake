include(GNUInstallDirs)

# The program writes its own man page and completions.
set(written ${PROJECT_BINARY_DIR}/share)
file(MAKE_DIRECTORY ${written})
add_custom_command(TARGET hearth POST_BUILD
  COMMAND hearth man > ${written}/hearth.1
  COMMAND hearth completions bash > ${written}/hearth
  COMMAND hearth completions fish > ${written}/hearth.fish)

install(TARGETS hearth)
if(TARGET hearth_cuda)
  add_dependencies(hearth hearth_cuda)
  install(TARGETS hearth_cuda DESTINATION lib/hearth)
endif()
install(FILES ${written}/hearth.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${written}/hearth DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${written}/hearth.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CONTRIBUTING.md ${PROJECT_SOURCE_DIR}/LICENSE
        TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples TYPE DOC USE_SOURCE_PERMISSIONS
        PATTERN __pycache__ EXCLUDE)

if(APPLE)
  set(service local.hearth.plist)
  set(service_folder hearth)
else()
  set(service hearth.service)
  set(service_folder systemd/user)
endif()
# The service's file names the program by its full path, which is known only when the prefix is.
install(CODE "
  set(HEARTH_PROGRAM \"\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_BINDIR}/hearth\")
  if(CPACK_PACKAGING_INSTALL_PREFIX)
    set(HEARTH_PROGRAM \"\${CPACK_PACKAGING_INSTALL_PREFIX}/${CMAKE_INSTALL_BINDIR}/hearth\")
  endif()
  configure_file(\"${PROJECT_SOURCE_DIR}/packaging/${service}.in\" \"${written}/${service}\" @ONLY)")
install(FILES ${written}/${service} DESTINATION ${CMAKE_INSTALL_DATADIR}/${service_folder})

if(APPLE)
  return()
endif()
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "model server for coding agents, in which a session pays for a token once")
set(CPACK_PACKAGE_CONTACT "The hearth project")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
set(CPACK_OUTPUT_CONFIG_FILE ${PROJECT_BINARY_DIR}/CPackConfig.cmake)
include(CPack)
