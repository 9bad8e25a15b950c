// Lets a Client, or a server's WithDecoder, undo a Content-Encoding. "weft/net/http/gzip.h" has
// one.
//
// Threads: a plain value.

#ifndef WEFT_NET_HTTP_CONTENT_DECODER_H_
#define WEFT_NET_HTTP_CONTENT_DECODER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "weft/coro/stream.h"

namespace weft::http {

struct ContentDecoder {
  std::string coding;  // As Accept-Encoding names it.
  // A stream of what `encoded` stands for, which fails past `max_size` bytes.
  std::function<std::unique_ptr<Stream>(Stream& encoded, uint64_t max_size)> open;
};

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_CONTENT_DECODER_H_
