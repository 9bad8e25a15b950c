# Installs the libraries, their headers, and what find_package(weft) reads.
include(CMakePackageConfigHelpers)
set(config_folder "${CMAKE_INSTALL_LIBDIR}/cmake/weft")

get_directory_property(targets BUILDSYSTEM_TARGETS)
install(TARGETS ${targets} EXPORT weft-targets)
install(EXPORT weft-targets NAMESPACE weft:: DESTINATION "${config_folder}")
install(DIRECTORY ${weft_layers} DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/weft"
  FILES_MATCHING PATTERN "*.h" PATTERN testdata EXCLUDE REGEX "/loop/testing$|/each_backend.h$|/http/testing.h$" EXCLUDE)

write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES tools/cmake/weft-config.cmake tools/cmake/Findliburing.cmake
  "${PROJECT_BINARY_DIR}/weft-config-version.cmake" DESTINATION "${config_folder}")
