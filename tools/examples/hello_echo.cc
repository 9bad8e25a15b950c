#include <array>

#include "weft/coro/cancel.h"
#include "weft/coro/run_main.h"
#include "weft/coro/status.h"
#include "weft/net/serve.h"

absl::Status Echo(weft::net::TcpStream& stream) {
  std::array<char, 4096> buffer;
  for (;;) {
    weft::Timeout idle(absl::Seconds(30));  // Bounds every wait below it in this block.
    WEFT_ASSIGN_OR_RETURN(size_t n, stream.Read(buffer));
    if (n == 0) return absl::OkStatus();
    WEFT_RETURN_IF_ERROR(stream.WriteAll({buffer.data(), n}));
  }
}

absl::Status Main() {
  WEFT_ASSIGN_OR_RETURN(auto listener, weft::net::TcpListener::Bind("127.0.0.1:7000"));
  return weft::net::Serve(listener, Echo);  // One fiber per connection, on every core.
}

int main() { return weft::RunMain(Main); }  // SIGINT and SIGTERM drain it and exit 0.
