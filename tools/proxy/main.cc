// A TCP load balancer.

#include <string>

#include "absl/flags/flag.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "weft/coro/status.h"
#include "weft/net/serve.h"
#include "weft/tools/common/flags.h"
#include "weft/tools/common/metrics.h"
#include "weft/tools/common/server_main.h"
#include "weft/tools/proxy/balancer.h"

WEFT_REPEATED_FLAG(
    upstream, "The servers to pass connections to: HOST:PORT[,HOST:PORT...]. It may be repeated.");
ABSL_FLAG(weft::tools::TimeFlag, connect_timeout, {weft::tools::BalancerOptions().connect_timeout},
          "How long to try one upstream before the next.");
ABSL_FLAG(weft::tools::TimeFlag, avoid_for, {weft::tools::BalancerOptions().avoid_for},
          "How long an upstream that cannot be reached is tried only if all the others fail.");
ABSL_FLAG(weft::tools::TimeFlag, idle_timeout, {weft::tools::BalancerOptions().idle_timeout},
          "Resets a connection that carries nothing for this long.");

namespace weft::tools {
namespace {

absl::Status Main(Arguments) {
  const BalancerOptions options{.connect_timeout = absl::GetFlag(FLAGS_connect_timeout).value,
                                .avoid_for = absl::GetFlag(FLAGS_avoid_for).value,
                                .idle_timeout = absl::GetFlag(FLAGS_idle_timeout).value};
  if (options.connect_timeout <= absl::ZeroDuration() ||
      options.idle_timeout <= absl::ZeroDuration()) {
    return absl::InvalidArgumentError("a timeout must be positive; inf means none");
  }
  if (options.avoid_for < absl::ZeroDuration())
    return absl::InvalidArgumentError("--avoid_for cannot be negative");
  WEFT_ASSIGN_OR_RETURN(const auto upstreams,
                        ParseUpstreams(absl::StrJoin(AllValues(FLAGS_upstream), ",")));
  Balancer balancer(upstreams, options);
  return ServeWithMetrics("", [&](net::TcpListener& listener) {
    return net::Serve(
        listener, [&](net::TcpStream& client) { return balancer.Handle(client); },
        ServeOptionsFromFlags());
  });
}

}  // namespace

const Tool kTool = {.usage =
                        "balances TCP connections over servers.\n\n  proxy --port=PORT "
                        "--upstream=HOST:PORT[,HOST:PORT...] [flags]",
                    .default_port = 9000,
                    // Page tables grow with the size of a stack, used or not.
                    .stack_size = size_t{64} << 10};

}  // namespace weft::tools

int main(int argc, char** argv) { return weft::tools::ServerMain(argc, argv, weft::tools::Main); }
