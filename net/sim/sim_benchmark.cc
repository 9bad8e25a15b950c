#include <cstdint>

#include "benchmark/benchmark.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/serve.h"
#include "weft/net/sim/simulation.h"

namespace weft::sim {
namespace {

absl::Status Echo() {
  WEFT_ASSIGN_OR_RETURN(net::TcpListener listener, net::TcpListener::Bind("0.0.0.0:7"));
  return net::Serve(listener, [](net::TcpStream& stream) {
    char buffer[64];
    while (const size_t size = stream.Read(buffer).value_or(0))
      WEFT_RETURN_IF_ERROR(stream.WriteAll({buffer, size}));
    return absl::OkStatus();
  });
}

void RunSeeds(benchmark::State& state, absl::Status (*test)()) {
  uint64_t seed = 0;
  for ([[maybe_unused]] const auto& run : state) {
    Simulation sim(++seed);
    sim.AddHost("a", Echo);
    sim.AddHost("b", Echo);
    const absl::Status status = sim.Run(test);
    if (!status.ok()) state.SkipWithError(status.ToString());
  }
  state.SetItemsProcessed(state.iterations());
}

absl::Status IdleHour() { return Sleep(absl::Hours(1)); }

// Fifty messages to each of two hosts, and their echoes.
absl::Status HundredMessages() {
  for (const char* server : {"a:7", "b:7"}) {
    WEFT_ASSIGN_OR_RETURN(net::TcpStream stream, net::TcpStream::Connect(server));
    for (int i = 0; i < 50; ++i) {
      char buffer[16] = {};
      WEFT_RETURN_IF_ERROR(stream.WriteAll({buffer, sizeof buffer}));
      for (size_t left = sizeof buffer; left > 0;) {
        WEFT_ASSIGN_OR_RETURN(const size_t size, stream.Read({buffer, left}));
        if (size == 0) return absl::DataLossError("the echo ended early");
        left -= size;
      }
    }
  }
  return absl::OkStatus();
}

BENCHMARK_CAPTURE(RunSeeds, IdleHour, IdleHour);
BENCHMARK_CAPTURE(RunSeeds, HundredMessages, HundredMessages);

}  // namespace
}  // namespace weft::sim
