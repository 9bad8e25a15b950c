// One direction of a streaming call, at either end.
//
//   for (;;) {
//     WEFT_ASSIGN_OR_RETURN(std::optional<Note> note, reader.Read());
//     if (!note) return absl::OkStatus();
//     WEFT_RETURN_IF_ERROR(writer.Write(*note));
//   }
//
// Threads: fibers only, any number, on any loops. Reads take turns, and so do writes.
// Lifetime: until the function that was given it returns.

#ifndef WEFT_NET_GRPC_STREAMS_H_
#define WEFT_NET_GRPC_STREAMS_H_

#include <google/protobuf/message_lite.h>

#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/status.h"

namespace weft::grpc {

struct WriteOptions {
  // False sends this message as it is, in a call that compresses.
  bool may_compress = true;
};

namespace internal {

using Message = google::protobuf::MessageLite;

// A call's messages, without their types.
class Duplex {
 public:
  virtual absl::StatusOr<bool> Read(Message& message) = 0;
  virtual bool was_compressed() const = 0;
  virtual absl::Status Write(const Message& message, const WriteOptions& options) = 0;
  virtual absl::Status CloseWrite() = 0;

 protected:
  ~Duplex() = default;
};

}  // namespace internal

template <typename T>
class Reader {
 public:
  explicit Reader(internal::Duplex& call) : call_(call) {}
  Reader(const Reader&) = delete;

  // The next message, or nothing at the end. For a client, a call that failed gives its status
  // instead of the end. Cancelling loses nothing.
  absl::StatusOr<std::optional<T>> Read() {
    std::optional<T> message(std::in_place);
    WEFT_ASSIGN_OR_RETURN(const bool more, Read(*message));
    if (!more) message.reset();
    return message;
  }
  // The same into `message`, whose memory is used again. False is the end.
  absl::StatusOr<bool> Read(T& message) { return call_.Read(message); }

  // Whether the last message came compressed.
  bool was_compressed() const { return call_.was_compressed(); }

 private:
  internal::Duplex& call_;
};

template <typename T>
class Writer {
 public:
  explicit Writer(internal::Duplex& call) : call_(call) {}
  Writer(const Writer&) = delete;

  // Queues the message, which leaves as soon as this fiber next waits. It waits itself while the
  // other end is behind, and cancelling that wait cancels the call.
  absl::Status Write(const T& message, const WriteOptions& options = {}) {
    return call_.Write(message, options);
  }

 protected:
  internal::Duplex& call_;
};

// A client's. The server may end the call before it has all the requests. Those are then dropped
// until its replies have been read, and after that Write gives OutOfRange. Return that, and the
// call gives the server's status instead. A caller that only goes on writing gets it after 10
// seconds, and FailedPrecondition for the replies that it left. If the call has failed, and the
// caller has never read, it gets it after 1,024 writes at the latest.
template <typename T>
class RequestWriter : public Writer<T> {
 public:
  using Writer<T>::Writer;

  // Tells the server that no more will come. Returning from the call's function does so too.
  absl::Status Close() { return this->call_.CloseWrite(); }
};

}  // namespace weft::grpc

#endif  // WEFT_NET_GRPC_STREAMS_H_
