// The reply to a request. Set the status and headers, then either Send a whole body, or Begin and
// Write one in pieces. The server ends it when the handler returns.
//
//   response.AddHeader("Content-Type", "text/plain");
//   return response.Send("Hello, World!");
//
// The server adds Date, and the headers that frame the body. For HEAD, and for statuses that have
// no body, it drops the body. A handler that goes on streaming for HEAD is cancelled after 100 ms.
//
// A fallback is delivered even if the caller is cancelled, as by an expired Timeout: Send then
// queues its body, and so does Write, for up to 16 calls or 64 KiB. More than that resets the
// connection. So may cancelling a call while it waits for the client.
//
// With HTTP/2, what waits for the client beyond one reply on each connection counts against
// net::ServeOptions::memory_budget. Past that, Send or Write gives ResourceExhausted, and so 503.
//
// Threads: one fiber at a time, on any loop. Another may use the request meanwhile.
// Lifetime: until the handler returns.

#ifndef WEFT_NET_HTTP_RESPONSE_H_
#define WEFT_NET_HTTP_RESPONSE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <type_traits>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/file.h"
#include "weft/coro/stream.h"
#include "weft/coro/support/home_loop.h"
#include "weft/net/http/error.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/exchange/checks.h"
#include "weft/net/http/request.h"
#include "weft/net/memory_claim.h"

namespace weft::http {

class Response;

using ErrorRenderer = std::function<absl::Status(const Request&, Response&, const Failure&)>;

// Sees a response on its way out, and may change it. Each method passes on by calling this class's
// own. WithFilter, in "weft/net/http/middleware.h", installs one.
class ResponseFilter {
 public:
  virtual ~ResponseFilter() = default;

  // The status and headers can be changed until this is passed on. If it has not been, and the
  // handler fails, it is called again for the error's reply.
  virtual absl::Status Begin(std::optional<uint64_t> length);
  // An empty write means "flush": pass on whatever is being held back.
  virtual absl::Status Write(std::string_view bytes);
  virtual absl::Status End();

 protected:
  Response& response() const { return *response_; }

 private:
  friend absl::Status WithFilter(Request&, Response&, Handler, ResponseFilter&);

  Response* response_ = nullptr;
  ResponseFilter* outer_ = nullptr;
};

class Response {
 public:
  Response(const Response&) = delete;
  Response& operator=(const Response&) = delete;

  // From 200, the default, to 599.
  void SetStatus(int status) {
    if (!head_sent_) status_ = status;
  }
  // A malformed header, or one that frames the body, is never sent: it makes Send or Begin fail.
  // "Connection: close" closes the connection after this response.
  void AddHeader(std::string_view name, std::string_view value);
  // To read, replace or remove them, until the response has begun.
  Headers& headers() { return exchange_.reply_headers; }
  const Headers& headers() const { return exchange_.reply_headers; }
  // Sent after the body, except to HTTP/1.0. Once a response has begun with a length, it is too
  // late with HTTP/1.1. With HTTP/2 there is time until the last byte is written.
  void AddTrailer(std::string_view name, std::string_view value);
  bool takes_trailers() const { return takes_trailers_; }

  // Sends a 1xx reply at once, such as 103 with Link headers. The real one still follows.
  absl::Status SendInterim(int status, const Headers& headers);

  absl::Status Send(std::string_view body = {});
  // The same for `size` bytes of a file, from `offset`, with 128 KiB of memory. A file that cannot
  // be read at all leaves the response unbegun. If its end has gone, this gives DataLoss and the
  // client never gets a whole reply; the part that it gets may have zeros. A file that is rewritten
  // in place may arrive as a mix of old and new, so change files with ReplaceFile.
  //
  // On plain HTTP/1.1 with no filter, a large file is not copied, except for as much of its end as
  // the two sockets could hold: 8 to 80 MiB.
  absl::Status SendFile(const File& file, int64_t offset, uint64_t size);
  // A plain-text body such as "404 Not Found", with `detail` after it, or whatever
  // ServerOptions::render_error makes of them.
  absl::Status SendError(int status, std::string_view detail = {});

  // Without a `length` the body is chunked, and the header leaves at once. With one, it leaves with
  // the first Write, and writing any other amount resets the connection.
  absl::Status Begin(std::optional<uint64_t> length = std::nullopt);
  // Calls Begin() first if need be. It sends at once, except that the end of a reply to a pipelined
  // request leaves with the next reply, or as soon as a handler waits.
  absl::Status Write(std::string_view bytes);
  // The same for bytes that `claim` counts against the memory budget already.
  absl::Status Write(std::string_view bytes, const net::MemoryClaim& claim);
  // Ends the response now, for a handler that has more to do.
  absl::Status End();
  // Gives it up instead: the connection, or with HTTP/2 the stream, is reset, and the handler is
  // cancelled. Return the cancellation that this gives, which is not logged.
  absl::Status Abort();

  // Answers 101, and hands over the connection, with whatever the client sent after its request.
  // The stream lasts until the handler returns, and the connection then closes. It fails with
  // InvalidArgument unless the request asked for `protocol`, and its body has been read.
  absl::StatusOr<Stream*> Upgrade(std::string_view protocol);

  // Of the body so far, as it left any filters.
  uint64_t bytes_written() const { return bytes_written_; }
  // In `on_response`, 499 if the connection was given up before any was begun.
  int status() const { return status_; }
  bool begun() const { return begun_; }
  // For `on_response`: whether all of it was written to the connection.
  bool whole() const { return whole_; }

 private:
  friend class internal::Pipeline;
  friend class ResponseFilter;
  friend absl::Status WithFilter(Request&, Response&, Handler, ResponseFilter&);

  Response(Request& request, const ErrorRenderer& renderer);

  template <typename F>
  std::invoke_result_t<F> Run(F function);
  // These go through the filters, and are called within Run.
  absl::Status CheckRoom(size_t size);
  absl::Status Start(std::optional<uint64_t> length);
  absl::Status StartStream(std::optional<uint64_t> length);
  absl::Status Put(std::string_view bytes);
  absl::Status Splice(internal::FileRange& range);
  absl::Status Finish();
  // Past the filters.
  absl::Status EmitHead(std::optional<uint64_t> length);
  absl::Status EmitBody(std::string_view bytes);
  absl::Status EmitEnd();

  bool omits_body() const;
  absl::Status Render(const Failure& failure);
  // Once a handler has returned `status`: ends the response, or sends the error's. Returns
  // `status`, or the error from ending.
  absl::Status Conclude(absl::Status status);
  void ForgetBody();

  Request& request_;
  internal::ServerExchange& exchange_;
  const ErrorRenderer& renderer_;
  ResponseFilter* filter_ = nullptr;
  const support::HomeLoop* filters_home_ = nullptr;  // Set with `filter_`.
  int status_ = 200;
  absl::Status error_;
  Headers trailers_;
  internal::BodyLength given_;    // To the filters.
  internal::BodyLength emitted_;  // By them.
  uint64_t bytes_written_ = 0;
  bool begun_ = false;
  bool head_sent_ = false;
  bool ended_ = false;
  bool upgrading_ = false;
  bool has_length_ = false;  // The head that was sent declared one.
  bool takes_trailers_ = true;
  bool rendering_ = false;
  bool answered_error_ = false;  // The reply is the server's own, for an error that was returned.
  bool whole_ = false;
};

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_RESPONSE_H_
