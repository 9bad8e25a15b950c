# What find_package(weft) runs. A component is a target's name, such as net_http.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(absl CONFIG)
list(PREPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}")
find_dependency(liburing)
list(POP_FRONT CMAKE_MODULE_PATH)

include("${CMAKE_CURRENT_LIST_DIR}/weft-targets.cmake")

# These may be missing, as long as the project links nothing that needs them.
if(TARGET weft::net_tls)
  find_package(OpenSSL QUIET)
endif()
if(TARGET weft::net_http_gzip)
  find_package(ZLIB QUIET)
endif()
if(TARGET weft::coro_testing AND NOT TARGET GTest::gtest)
  find_package(GTest CONFIG QUIET)
endif()

foreach(weft_component IN LISTS weft_FIND_COMPONENTS)
  if(TARGET weft::${weft_component})
    set(weft_${weft_component}_FOUND TRUE)
  elseif(weft_FIND_REQUIRED_${weft_component})
    set(weft_FOUND FALSE)
    set(weft_NOT_FOUND_MESSAGE "This installation of Weft has no weft::${weft_component}.")
  endif()
endforeach()
