# Installs the libraries, their headers, and what find_package(weft) reads.
include(CMakePackageConfigHelpers)
set(config_folder "${CMAKE_INSTALL_LIBDIR}/cmake/weft")

get_directory_property(targets BUILDSYSTEM_TARGETS)
install(TARGETS ${targets} EXPORT weft-targets)
install(EXPORT weft-targets NAMESPACE weft:: DESTINATION "${config_folder}")
install(DIRECTORY ${weft_layers} DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/weft"
  FILES_MATCHING PATTERN "*.h" PATTERN testdata EXCLUDE REGEX "/loop/testing$|/each_backend.h$|/(http|grpc)/[a-z2_]*testing.h$" EXCLUDE)
foreach(target IN LISTS targets)
  if(target MATCHES "_weft$")
    install(DIRECTORY "${PROJECT_BINARY_DIR}/${target}_include/" TYPE INCLUDE FILES_MATCHING PATTERN "*.h")
  endif()
endforeach()

write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES tools/cmake/weft-config.cmake tools/cmake/weft_grpc_library.cmake
  tools/cmake/find_plain_library.cmake tools/cmake/Findliburing.cmake tools/cmake/Findlibnghttp2.cmake
  "${PROJECT_BINARY_DIR}/weft-config-version.cmake" DESTINATION "${config_folder}")
