// Requests that differ in cost, for servers with two loops or threads.

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "benchmark/benchmark.h"
#include "weft/tools/bench/catalog.h"
#include "weft/tools/bench/commands.h"
#include "weft/tools/bench/servers/uneven_work.h"
#include "weft/tools/bench/uneven_load.h"

namespace weft::bench {
namespace {

using Protocol = UnevenLoad::Protocol;

// The steps of Compute that take this machine so long.
uint64_t StepsFor(int64_t micros) {
  static const int64_t nanos_for_a_million = [] {
    int64_t least = INT64_MAX;
    for (int i = 0; i < 5; ++i) {
      uint64_t steps = 1'000'000;
      const int64_t start = Nanos();
      benchmark::DoNotOptimize(steps);
      uint64_t result = Compute(steps);
      benchmark::DoNotOptimize(result);
      least = std::min(least, Nanos() - start);
    }
    return least;
  }();
  return micros * 1'000'000'000 / nanos_for_a_million;
}

Experiment Uneven(const Setup& setup, const std::string& name, const UnevenLoad& load,
                  std::vector<Figure> figures) {
  const std::string identity = load.tls ? setup.identity : "";
  const Command weft = Tool("servers/uneven", {"--threads=2", "--identity=" + identity});
  const Command go = [&setup, identity](const Ports& ports) {
    return std::vector<std::string>{GoPeer(setup), "uneven", ports.own, identity};
  };
  auto start = [&setup, load](const Command& command) {
    return [&setup, load, command]() -> Measure {
      return [&setup, load, command] {
        const Server server(command, setup.files.path() + "/log", /*pinned=*/false);
        const double seconds = std::max(0.5, setup.seconds * (load.cheap_rate > 0 ? 130 : 40));
        return Apply(load, server.port(), seconds);
      };
    };
  };
  return {name, {"Go", start(go)}, {{"Weft", start(weft), name}}, std::move(figures), 1, 5};
}

}  // namespace

void AddUneven(const Setup& setup, Catalog& catalog) {
  const std::pair<std::string, UnevenLoad> ways[] = {
      {"", {}},
      {"_tls", {.tls = true}},
      {"_route", {.one_route = true}},
      {"_h2", {.protocol = Protocol::kHttp2}},
      {"_h2_tls", {.protocol = Protocol::kHttp2, .tls = true}},
      {"_h2_route", {.protocol = Protocol::kHttp2, .one_route = true}},
      {"_grpc", {.protocol = Protocol::kGrpc}},
      {"_grpc_tls", {.protocol = Protocol::kGrpc, .tls = true}},
      {"_grpc_route", {.protocol = Protocol::kGrpc, .one_route = true}}};
  const Figure p90{&Sample::p90, 1, "_p90"};
  const Figure p99{&Sample::p99, 1, "_p99"};
  const Figure costly{&Sample::time, 0, "_costly"};
  for (auto [suffix, load] : ways) {
    if (load.protocol != Protocol::kHttp1 && !load.one_route) {
      load.costly_steps = StepsFor(200);
      catalog.uneven.push_back(Uneven(setup, "spread" + suffix, load, {{&Sample::time, 1.1}}));
    }
    load.cheap_rate = 2000;
    load.costly_rate = 60;
    load.costly_steps = StepsFor(5000);
    catalog.uneven.push_back(Uneven(setup, "beside_5ms" + suffix, load, {p90, p99, costly}));
    load.costly_rate = 8;
    load.costly_steps = StepsFor(40'000);
    catalog.uneven.push_back(Uneven(setup, "beside_40ms" + suffix, load, {p99, costly}));
  }
}

}  // namespace weft::bench
