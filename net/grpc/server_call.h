// A call, as a service and its interceptors see it.
//
// Threads: one fiber at a time, on any loop. Others may use the call's Reader meanwhile.
// Lifetime: until the handler returns.

#ifndef WEFT_NET_GRPC_SERVER_CALL_H_
#define WEFT_NET_GRPC_SERVER_CALL_H_

#include <atomic>
#include <cstddef>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/semaphore.h"
#include "weft/net/grpc/internal/framing.h"
#include "weft/net/grpc/metadata.h"
#include "weft/net/grpc/streams.h"
#include "weft/net/http/request.h"
#include "weft/net/http/response.h"
#include "weft/net/memory_claim.h"

namespace weft::grpc {

class ServerCall final : private internal::Duplex {
 public:
  // "/package.Service/Method".
  std::string_view method() const { return request_.pattern(); }
  // For the peer's address, its certificate (http::TlsOf), and notes from interceptors.
  http::Request& request() const { return request_; }

  // What the client sent.
  const Metadata& metadata();
  // Whether the request, or the last one of a stream, came compressed.
  bool was_compressed() const override { return reader_.was_compressed(); }

  // These two take effect until the first reply is sent.
  Metadata& reply_metadata() { return reply_metadata_; }
  // With gzip, if the client takes that.
  void set_compress(bool compress) { compress_ = compress; }
  // Sends reply_metadata now, instead of with the first reply.
  absl::Status SendMetadata();
  // Sent with the status.
  Metadata& trailing_metadata() { return trailing_metadata_; }

 private:
  friend class Server;
  friend class Service;

  ServerCall(http::Request& request, http::Response& response, size_t max_message_size,
             bool compress)
      : request_(request),
        response_(response),
        compress_(compress),
        reader_(max_message_size, true) {}

  absl::StatusOr<bool> Read(internal::Message& message) override;
  absl::Status Write(const internal::Message& message, const WriteOptions& options) override;
  absl::Status CloseWrite() override { return absl::OkStatus(); }
  // For a call that has one request, or one reply. That is sent only if the call succeeds.
  absl::Status ReadOnly(internal::Message& message);
  absl::Status WriteOnly(const internal::Message& message) {
    return only_reply_.Set(message, Compresses(), &reply_claim_);
  }
  // For a handler that has returned OK, and may have ignored a failed read or write.
  absl::Status UnnoticedFailure() const;
  // Sends the status.
  absl::Status Finish(const absl::Status& status);

  absl::StatusOr<bool> Next(internal::Message* message);
  bool Compresses();
  absl::Status AddHeaders();
  absl::Status WriteInTurn(const internal::Message& message, const WriteOptions& options);
  absl::Status EncodeTrailers(const absl::Status& status, http::Headers& trailers) const;

  http::Request& request_;
  http::Response& response_;
  std::optional<Metadata> metadata_;
  Metadata reply_metadata_;
  Metadata trailing_metadata_;
  bool compress_;
  bool may_pause_ = false;    // The client may, between its requests.
  std::optional<bool> gzip_;  // Settled by the first reply.
  bool has_headers_ = false;
  absl::Status overload_;  // Of a write. No later reply is sent, so that none is missed unnoticed.
  std::atomic<bool> read_failed_ = false;
  Semaphore read_turn_{1};
  Semaphore write_turn_{1};
  internal::MessageReader reader_;
  net::MemoryClaim reply_claim_;
  internal::OutgoingMessage only_reply_;
};

}  // namespace weft::grpc

#endif  // WEFT_NET_GRPC_SERVER_CALL_H_
