// The base of the classes that the protoc plug-in makes for services. Derive from one of those, and
// override its methods; any that is left answers Unimplemented.
//
//   class Greeter : public hello::GreeterBase {
//     absl::Status Greet(weft::grpc::ServerCall& call, const hello::Name& request, hello::Greeting&
//     reply) override;
//   };
//
// A stream of requests is a Reader in the place of the request, and one of replies a Writer in the
// place of the reply. The client's deadline is a Timeout around the method, and if the client
// cancels or leaves, the method is cancelled.
//
// The client gets the status that a method returns, with its message, and its payloads as details.
// But for an exception, or an error of Weft's own calls, such as a missing file or a refused
// connection, it gets no message, and net::ReportError is told. Their code becomes Internal, unless
// it is Cancelled, DeadlineExceeded, ResourceExhausted or Unavailable.
//
// Threads: methods are called concurrently, each in a fiber of its own, on several threads.

#ifndef WEFT_NET_GRPC_SERVICE_H_
#define WEFT_NET_GRPC_SERVICE_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "weft/coro/idle.h"
#include "weft/coro/status.h"
#include "weft/net/grpc/server_call.h"
#include "weft/net/grpc/streams.h"

namespace weft::grpc {

class Service {
 public:
  Service(const Service&) = delete;
  virtual ~Service() = default;

  // "package.Service".
  std::string_view service_name() const { return name_; }

 protected:
  // The rest is for generated code.
  explicit Service(std::string_view name) : name_(name) {}

  template <typename Self, typename Requests, typename Replies>
  void AddMethod(std::string_view name,
                 absl::Status (Self::*method)(ServerCall&, Requests&, Replies&)) {
    auto run = [this, method](ServerCall& call) {
      Argument<std::remove_const_t<Requests>> requests(call);
      Argument<Replies> replies(call);
      if constexpr (!kIsStream<Requests>) WEFT_RETURN_IF_ERROR(call.ReadOnly(requests.value));
      WEFT_RETURN_IF_ERROR(
          (static_cast<Self*>(this)->*method)(call, requests.value, replies.value));
      if constexpr (!kIsStream<Replies>) WEFT_RETURN_IF_ERROR(call.WriteOnly(replies.value));
      requests.Recycle(call.reader_.last_size());
      replies.Recycle(call.only_reply_.bytes().size());
      return absl::OkStatus();
    };
    methods_.push_back({name, kIsStream<Requests>, run});
  }

 private:
  friend class Server;

  struct Method {
    std::string_view name;
    bool reads_stream;
    std::function<absl::Status(ServerCall&)> run;
  };

  template <typename T>
  static constexpr bool kIsStream = !std::is_base_of_v<internal::Message, T>;

  // A Reader or a Writer.
  template <typename T, bool = kIsStream<T>>
  struct Argument {
    explicit Argument(ServerCall& call) : value(call) {}
    void Recycle(size_t) {}

    T value;
  };

  // A message. A large one is cleared and used again, which keeps the memory of its fields.
  template <typename T>
  struct Argument<T, false> {
    static constexpr size_t kLarge = size_t{64} << 10;

    explicit Argument(ServerCall&) {
      if (const auto spare = TakeSpare(&T::default_instance()))
        value.Swap(static_cast<T*>(spare.get()));
    }
    void Recycle(size_t size) {
      if (size < kLarge) return;
      value.Clear();
      KeepSpare(&T::default_instance(), size, std::make_shared<T>(std::move(value)));
    }

    T value;
  };

  const std::string_view name_;
  std::vector<Method> methods_;
};

}  // namespace weft::grpc

#endif  // WEFT_NET_GRPC_SERVICE_H_
