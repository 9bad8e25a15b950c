// A TCP echo server.

#include <array>
#include <cerrno>
#include <memory>
#include <utility>

#include "weft/coro/cancel.h"
#include "weft/coro/idle.h"
#include "weft/coro/status.h"
#include "weft/loop/io_buffer.h"
#include "weft/net/linger.h"
#include "weft/net/serve.h"
#include "weft/tools/common/server_main.h"

namespace weft::tools {
namespace {

constexpr absl::Duration kIdleTimeout = absl::Minutes(5);
constexpr size_t kBulkSize = size_t{256} << 10;
constexpr absl::Duration kBulkPause = absl::Milliseconds(50);

// Connections share large buffers, so that the one in use is usually in the CPU's cache.
absl::StatusOr<size_t> EchoOnce(net::TcpStream& stream) {
  auto buffer = std::static_pointer_cast<IoBuffer>(TakeSpare(&kBulkSize));
  if (buffer == nullptr) buffer = std::make_shared<IoBuffer>(kBulkSize);
  const Timeout timeout(kIdleTimeout);
  WEFT_ASSIGN_OR_RETURN(const size_t size, stream.Read(buffer->span()));
  WEFT_RETURN_IF_ERROR(stream.WriteAll({buffer->data(), size}));
  KeepSpare(&kBulkSize, kBulkSize, std::move(buffer));
  return size;
}

// Goes on while bytes keep coming.
absl::Status EchoBulk(net::TcpStream& stream) {
  for (size_t size = 1; size > 0 && !net::Draining();) {
    {
      const IdleTimeout pause(kBulkPause);
      const absl::Status status = stream.WaitForInput();
      if (pause.Caused(status)) break;
      WEFT_RETURN_IF_ERROR(status);
    }
    WEFT_ASSIGN_OR_RETURN(size, EchoOnce(stream));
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
