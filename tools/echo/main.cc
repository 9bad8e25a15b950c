// A TCP echo server.

#include <array>
#include <cerrno>

#include "weft/coro/cancel.h"
#include "weft/coro/status.h"
#include "weft/net/linger.h"
#include "weft/net/serve.h"
#include "weft/tools/common/server_main.h"

namespace weft::tools {
namespace {

constexpr absl::Duration kIdleTimeout = absl::Minutes(5);

absl::Status EchoUntilEnd(net::TcpStream& stream) {
  std::array<char, 4096> buffer;
  for (;;) {
    const Timeout timeout(kIdleTimeout);
    WEFT_ASSIGN_OR_RETURN(const size_t size, net::ReadUnlessDrained(stream, buffer));
    if (size == 0) return absl::OkStatus();
    WEFT_RETURN_IF_ERROR(stream.WriteAll({buffer.data(), size}));
  }
}

absl::Status Echo(net::TcpStream& stream) {
  const absl::Status status = EchoUntilEnd(stream);
  if (status.ok()) net::Linger(stream);
  const int error = ErrnoOf(status);
  const bool client_left = error == ECONNRESET || error == EPIPE || error == ETIMEDOUT;
  return client_left ? absl::OkStatus() : status;
}

absl::Status Main(Arguments) {
  WEFT_ASSIGN_OR_RETURN(net::TcpListener listener, ListenAndAnnounce());
  return net::Serve(listener, Echo);
}

}  // namespace

const Tool kTool = {.usage = "sends back what each TCP client sends.\n\n  echo [flags]",
                    .default_port = 7000};

}  // namespace weft::tools

int main(int argc, char** argv) { return weft::tools::ServerMain(argc, argv, weft::tools::Main); }
