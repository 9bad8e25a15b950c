// The reply to a request. Set the status and headers, then either Send a whole body, or Begin and
// Write one in pieces. The server ends it when the handler returns.
//
//   response.AddHeader("Content-Type", "text/plain");
//   return response.Send("Hello, World!");
//
// The server adds Date, and the headers that frame the body. For HEAD, and for statuses that have
// no body, it drops the body. Cancelling a call that writes resets the connection.
//
// Threads: one fiber at a time, for a request and its response together.
// Lifetime: until the handler returns.

#ifndef WEFT_NET_HTTP_RESPONSE_H_
#define WEFT_NET_HTTP_RESPONSE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "weft/net/buffered_stream.h"
#include "weft/net/http/request.h"

namespace weft::http {

class Response {
 public:
  Response(const Response&) = delete;
  Response& operator=(const Response&) = delete;

  // From 200, the default, to 599.
  void SetStatus(int status) { status_ = status; }
  // A malformed header, or one that frames the body, is never sent: it makes Send or Begin fail.
  // "Connection: close" closes the connection after this response.
  void AddHeader(std::string_view name, std::string_view value);

  absl::Status Send(std::string_view body = {});
  // A plain-text body such as "404 Not Found", with `detail` after it.
  absl::Status SendError(int status, std::string_view detail = {});

  // Without a `length` the body is chunked, and the header leaves at once. With one, it leaves with
  // the first Write, and writing any other amount resets the connection.
  absl::Status Begin(std::optional<uint64_t> length = std::nullopt);
  // Calls Begin() first if need be. It sends at once, except that the end of a reply to a pipelined
  // request leaves with the next reply, or as soon as a handler waits.
  absl::Status Write(std::string_view bytes);

  // Answers 101, and hands over the connection, with whatever the client sent after its request.
  // The stream lasts until the handler returns, and the connection then closes. It fails with
  // InvalidArgument unless the request asked for `protocol`, and its body has been read.
  absl::StatusOr<Stream*> Upgrade(std::string_view protocol);

  // Of the body so far.
  uint64_t bytes_written() const { return bytes_written_; }
  int status() const { return status_; }
  bool begun() const { return begun_; }

 private:
  friend class internal::Connection;

  // `headers` is scratch space, which all of a connection's responses reuse.
  Response(Request& request, std::string& headers);

  void Reset();
  absl::Status AppendHead(std::optional<uint64_t> length);
  absl::Status Finish();
  // Whether every declared byte has been written, so that a later failure cannot have cut it short.
  bool IsWhole() const { return bytes_left_ == 0 && error_.ok(); }

  Request& request_;
  internal::Wire& wire_;
  std::string& headers_;
  int status_ = 200;
  absl::Status error_;
  std::optional<uint64_t> bytes_left_;
  uint64_t bytes_written_ = 0;
  std::unique_ptr<net::BufferedStream> upgraded_;
  bool has_date_ = false;
  bool begun_ = false;
  bool sends_body_ = false;
  bool chunked_ = false;
  bool keep_alive_ = false;
};

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_RESPONSE_H_
