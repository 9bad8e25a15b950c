// Prints its address, and answers every request there.

#include <iostream>

#include "weft/coro/run_main.h"
#include "weft/coro/status.h"
#include "weft/net/http/server.h"
#include "weft/net/tcp.h"

int main() {
  return weft::RunMain([]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(auto listener, weft::net::TcpListener::Bind("127.0.0.1:0"));
    std::cout << listener.address().ToString() << '\n' << std::flush;
    return weft::http::Serve(listener, [](weft::http::Request&, weft::http::Response& response) {
      return response.Send("hello from outside");
    });
  });
}
