// gzip, with zlib.
//
//   router.Use(weft::http::Gzip());
//   weft::http::Client client({.decoder = weft::http::GzipDecoder()});
//
// The size of a compressed reply can give away a secret in it to someone who controls other text in
// it. Leave such routes out.
//
// Threads: fibers only. Long work lets the loop's other fibers run after each 64 KiB.

#ifndef WEFT_NET_HTTP_GZIP_H_
#define WEFT_NET_HTTP_GZIP_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "weft/coro/stream.h"
#include "weft/net/http/content_decoder.h"
#include "weft/net/http/router.h"

namespace weft::http {

struct GzipOptions {
  int level = 4;           // From 1, the fastest, to 9.
  size_t min_size = 1024;  // A shorter reply is left as it is.
};

// Compresses replies of text, JSON, XML and the like, for clients that accept it. Each Write of a
// streamed one still leaves at once. It also decompresses a request's body, and answers 413 if that
// comes to more than the route's `max_body_size`.
Middleware Gzip(const GzipOptions& options = {});

ContentDecoder GzipDecoder();

// A stream of what `compressed`, which outlives it, decompresses to. Past `max_size` bytes it gives
// ResourceExhausted, and for damaged or truncated input DataLoss. Cancelling loses no bytes.
std::unique_ptr<Stream> Gunzip(Stream& compressed, uint64_t max_size);

// For bytes that are all in memory. The second has Gunzip's errors.
std::string Compress(std::string_view bytes);
absl::StatusOr<std::string> Decompress(std::string_view compressed, size_t max_size);

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_GZIP_H_
