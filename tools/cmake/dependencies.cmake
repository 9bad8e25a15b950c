# Finds other projects' libraries, unless the parent project has their targets already, and sets
# weft_for_<label> to the target that stands for each Bazel label.
list(APPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}")

find_package(Threads REQUIRED)
find_package(liburing REQUIRED)
set(weft_for_@liburing//:uring liburing::uring)
set(weft_for_@abseil-cpp//absl/log:globals absl::log_globals)

if(NOT TARGET absl::base)
  find_package(absl CONFIG REQUIRED)
endif()
if(NOT TARGET absl::no_destructor)
  message(FATAL_ERROR "Weft needs Abseil 20240116 or later, and found ${absl_VERSION} in ${absl_DIR}")
endif()

# The arguments after `target` are for find_package.
macro(weft_find_optional option label target)
  if(${option} AND NOT TARGET ${target})
    find_package(${ARGN} QUIET)
  endif()
  if(${option} AND TARGET ${target})
    set(weft_for_${label} ${target})
  elseif(${option})
    string(JOIN " " wanted ${ARGN})
    message(STATUS "Weft: find_package(${wanted}) found nothing")
  else()
    message(STATUS "Weft: ${option} is off")
  endif()
endmacro()

weft_find_optional(WEFT_TLS //third_party:ssl OpenSSL::SSL OpenSSL 3.0)
weft_find_optional(WEFT_HTTP //third_party:beast Boost::headers Boost 1.81 CONFIG)
weft_find_optional(WEFT_HTTP @nghttp2 libnghttp2::nghttp2 libnghttp2)
weft_find_optional(WEFT_GRPC @protobuf protobuf::libprotoc protobuf CONFIG)
weft_find_optional(WEFT_GZIP @zlib ZLIB::ZLIB ZLIB)
weft_find_optional(WEFT_POSTGRES //third_party:libpq PostgreSQL::PostgreSQL PostgreSQL 14)
weft_find_optional(WEFT_TESTING @googletest//:gtest GTest::gtest GTest CONFIG)

if(DEFINED weft_for_@protobuf)
  set(weft_for_@protobuf protobuf::libprotobuf)
  # A parent project's weft_grpc_library needs it too.
  get_target_property(imported protobuf::protoc IMPORTED)
  if(imported AND NOT PROJECT_IS_TOP_LEVEL)
    get_directory_property(own IMPORTED_TARGETS)
    if(protobuf::protoc IN_LIST own)
      set_target_properties(protobuf::protoc PROPERTIES IMPORTED_GLOBAL ON)
    endif()
  endif()
endif()

# Beast is only headers, so an installed Weft does not need it.
if(DEFINED weft_for_//third_party:beast)
  add_library(weft_beast INTERFACE)
  target_link_libraries(weft_beast INTERFACE "$<BUILD_INTERFACE:Boost::headers>")
  set(weft_for_//third_party:beast weft_beast)
endif()
