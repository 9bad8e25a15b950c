#include <string>

#include "gtest/gtest.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/serve.h"
#include "weft/net/sim/for_seeds.h"
#include "weft/net/tcp.h"

namespace {

absl::Status Greet() {
  WEFT_ASSIGN_OR_RETURN(auto listener, weft::net::TcpListener::Bind("0.0.0.0:7"));
  return weft::net::Serve(listener,
                          [](weft::net::TcpStream& stream) { return stream.WriteAll("hi"); });
}

TEST(Simulation, AClientHearsAServerAnHourLater) {
  weft::sim::ForSeeds(20, [](weft::sim::Simulation& sim) {
    sim.AddHost("server", Greet);
    return sim.Run([]() -> absl::Status {
      WEFT_RETURN_IF_ERROR(weft::Sleep(absl::Hours(1)));
      WEFT_ASSIGN_OR_RETURN(auto stream, weft::net::TcpStream::Connect("server:7"));
      WEFT_ASSIGN_OR_RETURN(const std::string greeting, stream.ReadToEnd(100));
      EXPECT_EQ(greeting, "hi");
      return absl::OkStatus();
    });
  });
}

}  // namespace
