// The way to a service's servers. Make one for each target, and give it to generated clients.
//
//   WEFT_ASSIGN_OR_RETURN(auto channel, weft::grpc::Channel::Create("greeter.internal:50051"));
//   hello::GreeterClient greeter(channel);
//   weft::Timeout timeout(absl::Seconds(1));  // The server gets it as the call's deadline.
//   WEFT_ASSIGN_OR_RETURN(hello::Greeting greeting, greeter.Greet(name));
//
// Each loop connects when it first makes a call, to all of the name's addresses, and sends calls to
// them in turn. It looks the name up again every 30 seconds, and when a connection is lost. While
// no server can be reached, calls give Unavailable. Cancelling a call cancels its handler, which
// may or may not have acted. A call is sent again only if the server is known not to have begun it,
// and then for as long as servers take other calls. That includes a stream of requests, until 256
// KiB have been written.
//
// Threads: calls need a fiber. Any number, on any loops, may share it.
// Lifetime: copies share their connections, which close when the last is destroyed. A copy outlives
// the calls that are made on it.

#ifndef WEFT_NET_GRPC_CHANNEL_H_
#define WEFT_NET_GRPC_CHANNEL_H_

#include <memory>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/net/grpc/channel_options.h"
#include "weft/net/grpc/client_call.h"
#include "weft/net/grpc/streams.h"

namespace weft::grpc {

class Channel {
 public:
  // The target is "host:port", several of those with commas between, "unix:PATH" or
  // "unix-abstract:NAME". "dns:///", "ipv4:", "ipv6:" or "http://" may come first, and "https://"
  // turns TLS on. After a scheme, or with TLS, the port may be left out: it is then 443, or 80 for
  // "http://". It does not connect, and works outside a fiber too.
  static absl::StatusOr<Channel> Create(std::string_view target, ChannelOptions options = {});

  // Copied even when moved, so that no channel is ever empty.
  Channel(const Channel&) = default;
  Channel& operator=(const Channel&) = default;

  // The four kinds of call, which generated clients make for `method`, "/package.Service/Method".
  // A streaming call lasts while its function runs. If that fails, the call is cancelled and gives
  // that error.

  template <typename Request, typename Reply>
  absl::StatusOr<Reply> Unary(std::string_view method, const Request& request,
                              const CallOptions& options = {}) const {
    return Await<Reply>(method, options, &request,
                        [](internal::Duplex&) { return absl::OkStatus(); });
  }

  // If `read` returns OK before the end, the rest is cancelled, and the call gives OK.
  template <typename Request, typename Reply>
  absl::Status ServerStream(std::string_view method, const Request& request,
                            absl::FunctionRef<absl::Status(Reader<Reply>&)> read,
                            const CallOptions& options = {}) const {
    return Call(method, options, &request, nullptr, [read](internal::Duplex& call) {
      Reader<Reply> reader(call);
      return read(reader);
    });
  }

  // If the call ends before its requests have, `write` is cancelled, and the call gives its own
  // outcome.
  template <typename Request, typename Reply>
  absl::StatusOr<Reply> ClientStream(std::string_view method,
                                     absl::FunctionRef<absl::Status(RequestWriter<Request>&)> write,
                                     const CallOptions& options = {}) const {
    return Await<Reply>(method, options, nullptr, [write](internal::Duplex& call) {
      RequestWriter<Request> writer(call);
      return write(writer);
    });
  }

  // When `talk` returns OK, the call waits for the server's status, and drops any replies before
  // it. To leave without that, return an error.
  template <typename Request, typename Reply>
  absl::Status BidiStream(
      std::string_view method,
      absl::FunctionRef<absl::Status(Reader<Reply>&, RequestWriter<Request>&)> talk,
      const CallOptions& options = {}) const {
    return Call(method, options, nullptr, nullptr, [talk](internal::Duplex& call) {
      Reader<Reply> reader(call);
      RequestWriter<Request> writer(call);
      return talk(reader, writer);
    });
  }

 private:
  using Body = absl::FunctionRef<absl::Status(internal::Duplex&)>;
  class State;

  explicit Channel(std::shared_ptr<State> state) : state_(std::move(state)) {}

  template <typename Reply>
  absl::StatusOr<Reply> Await(std::string_view method, const CallOptions& options,
                              const internal::Message* request, Body body) const {
    absl::StatusOr<Reply> reply(std::in_place);
    if (absl::Status status = Call(method, options, request, &*reply, body); !status.ok())
      reply = std::move(status);
    return reply;
  }
  absl::Status Call(std::string_view method, const CallOptions& options,
                    const internal::Message* request, internal::Message* reply, Body body) const;

  std::shared_ptr<State> state_;
};

}  // namespace weft::grpc

#endif  // WEFT_NET_GRPC_CHANNEL_H_
