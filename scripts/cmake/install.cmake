# `cmake --install`, and the packages that `cpack` makes: a .deb, an .rpm and a tarball on Linux, and a zip on
# Windows.
if(WIN32)
  set(program_folder .)
  set(data_folder .)
  set(doc_folder .)
else()
  include(GNUInstallDirs)
  set(program_folder ${CMAKE_INSTALL_BINDIR})
  set(data_folder ${CMAKE_INSTALL_DATADIR}/flightrec)
  set(doc_folder ${CMAKE_INSTALL_DOCDIR})
endif()

file(GLOB_RECURSE lua_definitions CONFIGURE_DEPENDS lua/*.lua)
list(FILTER lua_definitions EXCLUDE REGEX "/lua/library/[^/]*$")
install(TARGETS flightrec RUNTIME DESTINATION ${program_folder})
install(FILES config/flightrec.ini DESTINATION ${data_folder})
install(FILES ${lua_definitions} DESTINATION ${data_folder}/lua)
install(FILES README.md LICENSE DESTINATION ${doc_folder} OPTIONAL)
install(DIRECTORY docs DESTINATION ${doc_folder})
install(FILES config/Containerfile config/compose.yaml config/daemonset.yaml config/sidecar.yaml
        DESTINATION ${doc_folder}/config)

# Installs what one of the program's own commands prints, so that it cannot differ from the program.
function(flightrec_install_output command name folder)
  set(output ${PROJECT_BINARY_DIR}/generated/${name})
  install(CODE "execute_process(COMMAND \"$<TARGET_FILE:flightrec>\" ${command} OUTPUT_FILE \"${output}\"
                COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${output} DESTINATION ${folder})
endfunction()

if(NOT WIN32 AND CMAKE_SYSTEM_PROCESSOR STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
  flightrec_install_output(manual flightrec.1 ${CMAKE_INSTALL_MANDIR}/man1)
  flightrec_install_output(completion flightrec ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endif()

if(WIN32)
  install(FILES ${library_licences} DESTINATION licences)
  set(CPACK_GENERATOR ZIP)
  set(CPACK_PACKAGE_FILE_NAME flightrec-${PROJECT_VERSION}-windows-x64)
else()
  install(FILES LICENSE DESTINATION ${doc_folder} RENAME copyright)
  set(CPACK_GENERATOR DEB TGZ) # `cpack -G RPM` needs rpmbuild.
  set(CPACK_PACKAGE_FILE_NAME flightrec-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION admin)
  string(REPLACE x86_64 amd64 architecture ${CMAKE_SYSTEM_PROCESSOR})
  string(REPLACE aarch64 arm64 CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${architecture})
  set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
  set(CPACK_RPM_PACKAGE_ARCHITECTURE ${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_RPM_PACKAGE_LICENSE MIT)
  # These folders belong to other packages. The program is stripped already, and may be for another processor.
  set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION
    /usr/share/man /usr/share/man/man1 /usr/share/bash-completion /usr/share/bash-completion/completions)
  set(CPACK_RPM_SPEC_MORE_DEFINE "%define __strip /bin/true\n%define _build_id_links none")
  if(FLIGHTREC_STATIC)
    install(FILES ${library_licences} DESTINATION ${doc_folder}/licences)
    set(CPACK_RPM_PACKAGE_AUTOREQ 0)
  else()
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
    set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libcurl4, libnats${nats_abi}, ca-certificates")
  endif()
endif()

set(CPACK_PACKAGE_CONTACT "The flightrec authors")
set(CPACK_PACKAGE_DESCRIPTION
  "Keeps the last minutes of kernel and application events in bounded circular\nfiles, and saves them when a Lua rule fires.")
set(CPACK_RPM_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_PACKAGE_VENDOR ${CPACK_PACKAGE_CONTACT})
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
include(CPack)
