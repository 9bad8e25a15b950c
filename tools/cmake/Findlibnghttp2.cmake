# Defines libnghttp2::nghttp2.
include("${CMAKE_CURRENT_LIST_DIR}/find_plain_library.cmake")
weft_find_plain_library(libnghttp2 nghttp2 nghttp2/nghttp2.h
  "Weft's HTTP needs nghttp2 1.52 or later, such as Debian's libnghttp2-dev.")
