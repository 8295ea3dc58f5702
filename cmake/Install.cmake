# What `cmake --install` and a wheel hold: the library, the command, the headers, and the files
# behind find_package(Ingot). In a wheel they all lie inside the Python package.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

if(SKBUILD)
  set(command_folder ingot)
  set(library_folder ingot)
  set(header_folder ingot/include)
  set(package_folder ingot/cmake)
else()
  set(command_folder ${CMAKE_INSTALL_BINDIR})
  set(library_folder ${CMAKE_INSTALL_LIBDIR})
  set(header_folder ${CMAKE_INSTALL_INCLUDEDIR})
  set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Ingot)
  file(RELATIVE_PATH to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET ingot_cli APPEND PROPERTY INSTALL_RPATH $ORIGIN/${to_library})
endif()

install(TARGETS ingot plugin EXPORT IngotTargets
  LIBRARY DESTINATION ${library_folder}
  INCLUDES DESTINATION ${header_folder})
install(TARGETS ingot_cli DESTINATION ${command_folder})
if(TARGET ingot_nvrtc)
  install(TARGETS ingot_nvrtc DESTINATION ${library_folder})
endif()
if(NOT SKBUILD)
  install(PROGRAMS $<TARGET_FILE:ingot_cli> DESTINATION ${command_folder}
    RENAME ingot-trtexec${CMAKE_EXECUTABLE_SUFFIX})
endif()
install(DIRECTORY include/ingot DESTINATION ${header_folder})

install(EXPORT IngotTargets NAMESPACE Ingot:: FILE IngotConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(IngotConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/IngotConfigVersion.cmake DESTINATION ${package_folder})
