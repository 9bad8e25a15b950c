// What a Client sends, and what comes back.
//
// Threads: plain values, except IncomingReply.

#ifndef WEFT_NET_HTTP_CALL_H_
#define WEFT_NET_HTTP_CALL_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/coro/stream.h"
#include "weft/net/http/content_decoder.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/exchange/exchange.h"

namespace weft::http {

// What it points to lasts until the call returns.
struct Call {
  std::string_view method = "GET";
  std::string_view url;
  // Host is added if it is missing. Those that frame the body are the client's to set. With
  // "Expect: 100-continue", the body waits up to a second for the server to ask for it.
  Headers headers;
  std::string_view body;
  // Streams the body instead: it fills the buffer and returns how much, or 0 at the end. Without a
  // `body_length` it is sent chunked. It runs while the reply is read.
  std::function<absl::StatusOr<size_t>(std::span<char>)> body_source;
  std::optional<uint64_t> body_length;
  // Sent after the body, which is then chunked. `body_source` may add to them until it ends.
  const Headers* trailers = nullptr;
  // Declares the body's length even so. HTTP/1.1 cannot carry both, and then drops the trailers.
  bool prefer_length_to_trailers = false;
  // Is told of each 1xx reply other than 100 and 101, such as 103 Early Hints.
  std::function<void(int status, const Headers&)> on_interim;
  // Asks to switch to this protocol. See IncomingReply::Upgraded.
  std::string_view upgrade;

  // These replace the client's options of the same names.
  std::optional<absl::Duration> io_timeout;
  std::optional<size_t> max_body_size;
  std::optional<int> max_redirects;
};

struct Reply {
  int status = 0;
  Headers headers;
  std::string body;
  Headers trailers;
  // As IncomingReply's.
  std::optional<uint64_t> declared_length;
  std::string url;
};

// A reply whose body is still arriving.
//
// Threads: one fiber at a time, on any loop.
// Lifetime: until the function that was given it returns.
class IncomingReply {
 public:
  IncomingReply(const IncomingReply&) = delete;
  IncomingReply& operator=(const IncomingReply&) = delete;

  int status() const { return exchange_.incoming().status; }
  // "HTTP/1.0", "HTTP/1.1" or "HTTP/2.0". With the last, headers' names are in lower case.
  std::string_view version() const { return exchange_.incoming().version(); }
  const Headers& headers() const {
    return decoded_ != nullptr ? decoded_headers_ : exchange_.incoming().headers;
  }
  // Of the body that follows, so 0 after a HEAD. Empty if the server did not say, or if the body is
  // being decoded.
  std::optional<uint64_t> content_length() const {
    return decoded_ != nullptr ? std::nullopt : exchange_.incoming().content_length;
  }
  // The same, but after a HEAD or a 304 it is what a GET's body would have.
  std::optional<uint64_t> declared_length() const {
    return decoded_ != nullptr ? std::nullopt : exchange_.incoming().declared_length;
  }
  // Where it came from, after any redirects.
  std::string_view url() const { return url_; }

  // As Stream::Read. A body that is cut short is an error, never 0.
  absl::StatusOr<size_t> Read(std::span<char> buffer);
  // Read, as a stream that cannot be written to.
  Stream& body();
  // Complete once Read has given 0.
  const Headers& trailers() const { return exchange_.incoming().trailers; }

  // If the status is 101: the connection, which now carries the call's `upgrade` protocol.
  absl::StatusOr<Stream*> Upgraded();

 private:
  friend class Client;

  IncomingReply(internal::Exchange& exchange, std::string_view url)
      : exchange_(exchange), url_(url) {}
  void Decode(const ContentDecoder& decoder, uint64_t max_size);

  internal::Exchange& exchange_;
  const std::string_view url_;
  std::unique_ptr<Stream> encoded_;
  std::unique_ptr<Stream> decoded_;
  Headers decoded_headers_;
  std::unique_ptr<Stream> body_;
};

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_CALL_H_
