# Installs the commands, the libraries, their headers and what find_package(mdsio) needs.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/mdsio)
get_property(libraries GLOBAL PROPERTY mdsio_libraries)

install(TARGETS mds mds-merge-index)
install(TARGETS mdsio ${libraries} EXPORT mdsio FILE_SET HEADERS)
install(EXPORT mdsio NAMESPACE mdsio:: FILE targets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(mdsioConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/mdsioConfig.cmake cmake/link_dependencies.cmake
              ${PROJECT_BINARY_DIR}/mdsioConfigVersion.cmake
        DESTINATION ${package_dir})
