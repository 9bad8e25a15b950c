# The libraries alone, for projects that use CMake. docs/depending.md says how to use it. Targets,
# sources and dependencies are read from the BUILD files, so nothing here changes when they do.
cmake_minimum_required(VERSION 3.22...4.0)

file(STRINGS MODULE.bazel version REGEX "^    version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(weft VERSION ${version} LANGUAGES CXX ASM)

option(WEFT_TLS "Build what needs OpenSSL, if that is found" ON)
option(WEFT_HTTP "Build what needs Boost.Beast and nghttp2, if they are found" ON)
option(WEFT_GRPC "Build what needs protobuf, if that is found" ON)
option(WEFT_GZIP "Build what needs zlib, if that is found" ON)
option(WEFT_POSTGRES "Build what needs libpq, if that is found" ON)
option(WEFT_TESTING "Build the test aids and the simulation, if GoogleTest is found" ON)
option(WEFT_INSTALL "Define install rules" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
if(NOT DEFINED CMAKE_POSITION_INDEPENDENT_CODE)
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)  # So that a shared library can link Weft.
endif()
# Weft marks no symbol for export, so a parent's choice to hide them must not apply.
set(CMAKE_CXX_VISIBILITY_PRESET default)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

include(GNUInstallDirs)
include(tools/cmake/dependencies.cmake)
include(tools/cmake/weft_grpc_library.cmake)
include(tools/cmake/libraries.cmake)
if(WEFT_INSTALL)
  include(tools/cmake/install.cmake)
endif()
