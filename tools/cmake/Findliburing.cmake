# Defines liburing::uring.
include("${CMAKE_CURRENT_LIST_DIR}/find_plain_library.cmake")
weft_find_plain_library(liburing uring liburing.h
  "Weft needs liburing 2.3 or later, such as Debian's liburing-dev.")
