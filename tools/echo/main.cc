// A TCP echo server.

#include <array>
#include <cerrno>

#include "weft/coro/cancel.h"
#include "weft/coro/status.h"
#include "weft/loop/io_buffer.h"
#include "weft/net/linger.h"
#include "weft/net/serve.h"
#include "weft/tools/common/server_main.h"

namespace weft::tools {
namespace {

constexpr absl::Duration kIdleTimeout = absl::Minutes(5);
constexpr size_t kBulkSize = size_t{64} << 10;
constexpr absl::Duration kBulkPause = absl::Milliseconds(50);

// A connection has a large buffer only while bytes keep coming.
absl::Status EchoBulk(net::TcpStream& stream) {
  const IoBuffer buffer(kBulkSize);
  while (!net::Draining()) {
    absl::StatusOr<size_t> size;
    {
      const Timeout pause(kBulkPause);
      size = stream.Read(buffer.span());
      if (size.ok() ? *size == 0 : absl::IsDeadlineExceeded(size.status()) && pause.expired())
        break;
    }
    WEFT_RETURN_IF_ERROR(size.status());
    const Timeout timeout(kIdleTimeout);
    WEFT_RETURN_IF_ERROR(stream.WriteAll({buffer.data(), *size}));
  }
  return absl::OkStatus();
}

absl::Status EchoUntilEnd(net::TcpStream& stream) {
  const Descriptor& socket = stream.descriptor();
  std::array<char, 4096> buffer;
  for (;;) {
    bool more = false;
    {
      const Timeout timeout(kIdleTimeout);
      WEFT_ASSIGN_OR_RETURN(const size_t size, net::ReadUnlessDrained(stream, buffer));
      if (size == 0) return absl::OkStatus();
      more = size == buffer.size() && socket.host().HasInput(socket.fd());
      WEFT_RETURN_IF_ERROR(stream.WriteAll({buffer.data(), size}));
    }
    if (more) WEFT_RETURN_IF_ERROR(EchoBulk(stream));
  }
}

absl::Status Echo(net::TcpStream& stream) {
  const absl::Status status = EchoUntilEnd(stream);
  if (status.ok() && net::Draining()) net::Linger(stream);
  const int error = ErrnoOf(status);
  const bool client_left = error == ECONNRESET || error == EPIPE || error == ETIMEDOUT;
  return client_left ? absl::OkStatus() : status;
}

absl::Status Main(Arguments) {
  WEFT_ASSIGN_OR_RETURN(net::TcpListener listener, ListenAndAnnounce());
  return net::Serve(listener, Echo, ServeOptionsFromFlags());
}

}  // namespace

const Tool kTool = {.usage = "sends back what each TCP client sends.\n\n  echo [flags]",
                    .default_port = 7000};

}  // namespace weft::tools

int main(int argc, char** argv) { return weft::tools::ServerMain(argc, argv, weft::tools::Main); }
