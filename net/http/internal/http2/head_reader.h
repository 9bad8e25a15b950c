// Turns the fields of an HTTP/2 header block into a Message, in the form that it would have in
// HTTP/1.1, and checks them as RFC 9113, section 8 asks. nghttp2's own checks are off, since some
// of its versions end the whole connection for one malformed message.
//
// As for HTTP/1.1, a server is strict, and a client passes over the fields that it cannot use.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP2_HEAD_READER_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP2_HEAD_READER_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "weft/net/http/internal/exchange/characters.h"
#include "weft/net/http/internal/exchange/message.h"
#include "weft/net/http/internal/http2/settings.h"

namespace weft::http::internal {

// Whether the field describes one connection, which HTTP/2 forbids (section 8.2.2). The name may be
// in any case.
[[gnu::always_inline]] inline bool IsConnectionSpecific(std::string_view name,
                                                        std::string_view value) {
  if (SameName(name, "te")) return !SameName(value, "trailers");
  return SameName(name, "connection") || SameName(name, "keep-alive") ||
         SameName(name, "proxy-connection") || SameName(name, "upgrade") ||
         SameName(name, "transfer-encoding");
}

class HeadReader {
 public:
  // `settings` outlive it.
  explicit HeadReader(const Http2Settings& settings) : settings_(settings) {}

  // The block is the message's head or, if that is done, its trailers.
  void Begin(Message& message);
  void Add(std::string_view name, std::string_view value);
  // Returns whether the block is well formed. One that is only too large, or that names no usable
  // host, is well formed and leaves a refusal in the message.
  bool End(bool ends_stream);

  size_t size() const { return size_; }
  // What was wrong with it.
  const std::string& fault() const { return fault_; }

 private:
  enum Seen : uint8_t {
    kMethod = 1,
    kScheme = 2,
    kPath = 4,
    kAuthority = 8,
    kStatus = 16,
    kHost = 32,     // A usable one, from either field.
    kRegular = 64,  // No pseudo-header may follow.
  };

  void AddPseudo(std::string_view name, std::string_view value);
  void AddStrictly(std::string_view name, std::string_view value);
  void AddLeniently(std::string_view name, std::string_view value);
  void AddHost(std::string_view value);
  void AddLength(std::string_view value);
  void EndRequest(bool ends_stream);
  void EndReply(bool ends_stream);
  void CheckValues();
  void JoinCookies();
  void Fault(std::string_view why);
  void FaultIn(std::string_view name, std::string_view why);

  const Http2Settings& settings_;
  Message* message_ = nullptr;
  Headers* fields_ = nullptr;  // The message's headers, or its trailers.
  size_t size_ = 0;
  size_t cookies_ = 0;
  unsigned seen_ = 0;
  std::string fault_;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP2_HEAD_READER_H_
