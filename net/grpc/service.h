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

#include <functional>
#include <string_view>
#include <type_traits>
#include <vector>

#include "absl/status/status.h"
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
      auto requests = Make<std::remove_const_t<Requests>>(call);
      auto replies = Make<Replies>(call);
      if constexpr (!kIsStream<Requests>) WEFT_RETURN_IF_ERROR(call.ReadOnly(requests));
      WEFT_RETURN_IF_ERROR((static_cast<Self*>(this)->*method)(call, requests, replies));
      if constexpr (!kIsStream<Replies>) WEFT_RETURN_IF_ERROR(call.WriteOnly(replies));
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

  template <typename T>
  static T Make(ServerCall& call) {
    if constexpr (kIsStream<T>) {
      return T(static_cast<internal::Duplex&>(call));
    } else {
      return T();
    }
  }

  const std::string_view name_;
  std::vector<Method> methods_;
};

}  // namespace weft::grpc

#endif  // WEFT_NET_GRPC_SERVICE_H_
