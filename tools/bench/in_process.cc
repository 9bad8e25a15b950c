// The experiments that are pairs of Google Benchmark functions, from micro/.

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "benchmark/benchmark.h"
#include "weft/tools/bench/catalog.h"
#include "weft/tools/bench/client_process.h"
#include "weft/tools/bench/commands.h"
#include "weft/tools/bench/micro/features.h"
#include "weft/tools/bench/micro/timing.h"

namespace weft::bench {
namespace {

struct Collector final : benchmark::BenchmarkReporter {
  bool ReportContext(const Context&) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    if (runs[0].skipped) error = runs[0].skip_message;
    sample = {.time = runs[0].GetAdjustedRealTime(), .cpu = runs[0].GetAdjustedCPUTime()};
  }

  Sample sample;
  std::string error;
};

Contender Function(const std::string& name, const std::string& row = "") {
  const Measure measure = [name] {
    Collector collector;
    if (benchmark::RunSpecifiedBenchmarks(&collector, "^" + name + "/process_time") != 1) {
      collector.error = "there is no such benchmark";
    }
    if (!collector.error.empty()) throw std::runtime_error(name + ": " + collector.error);
    return collector.sample;
  };
  return {
      .name = name.substr(0, name.find('/')), .start = [measure] { return measure; }, .row = row};
}

Experiment Pair(const std::string& name, const std::string& weft, const std::string& peer,
                double target = 0) {
  return {name, Function(peer), {Function("Weft/" + weft, name)}, {{&Sample::time, target}}, 1};
}

Experiment Pool(const std::string& kind, const std::string& in_flight, double target) {
  Experiment pool = Pair(kind + "_" + in_flight, kind + "/" + in_flight,
                         "libuv/" + (kind == "offload" ? "pool" : kind) + "/" + in_flight, target);
  pool.figures.push_back({&Sample::cpu, target > 0 ? 1.0 : 0, "_cpu"});
  return pool;
}

Experiment BesideGo(const Setup& setup, const std::string& name, const std::string& weft,
                    const std::string& work, int size, int threads, double target = 0) {
  const Measure measure = [=, &setup] {
    const std::string line =
        ClientProcess({GoPeer(setup), work, std::to_string(size), std::to_string(threads),
                       std::to_string(setup.seconds), feature_directory},
                      false)
            .ReadLine();
    Check(!line.empty(), "the Go peer has failed");
    return Sample{.time = std::stod(line)};
  };
  return {name,
          {"Go", [measure] { return measure; }},
          {Function("Weft/" + weft, name)},
          {{&Sample::time, target}},
          1};
}

void AddFibers(const Setup& setup, std::vector<Experiment>& rows) {
  for (const int size : {10, 1000, 10'000}) {
    const std::string number = std::to_string(size);
    rows.push_back(BesideGo(setup, "go_yield_" + number, "yield/" + number, "yield", size, 1));
  }
  rows.push_back(BesideGo(setup, "go_spawn", "spawn/1", "spawn", 1, 1));
  for (const int size : {1000, 10'000, 100'000}) {
    const std::string number = std::to_string(size);
    rows.push_back(BesideGo(setup, "spawn_" + number, "spawn_at_once/" + number, "spawn", size, 1,
                            size == 10'000 ? 4 : 0));
  }
  rows.push_back(BesideGo(setup, "go_channel", "channel", "round_trip", 0, 1));
  rows.push_back(BesideGo(setup, "channel_stream", "channel_stream", "stream", 128, 2, 1));
  rows.push_back(BesideGo(setup, "channel_batches", "channel_batches", "stream", 128, 2, 2));
  rows.push_back(
      Pair("channel_round_trip", "channel_round_trip", "two spinning threads/round_trip", 0.5));
  for (const int size : {2, 16, 1000}) {
    const std::string number = std::to_string(size);
    rows.push_back(BesideGo(setup, "mutex_" + number, "mutex/" + number, "mutex", size, 2,
                            size == 16 ? 0.5 : 0));
  }
  for (const std::string in_flight : {"1", "64", "512"}) {
    rows.push_back(Pair("quick_call_on_" + in_flight, "quick_call_on/" + in_flight,
                        "Weft/call_on/" + in_flight));
    rows.back().peer.name = "CallOn";
  }
}

Experiment TimeFeature(const Setup& setup, const std::string& name, int size) {
  const std::string number = std::to_string(size);
  Experiment row = BesideGo(setup, name + "_" + number, name + "/" + number, name, size, 1);
  for (Contender* contender : {&row.peer, &row.rivals[0]}) {
    contender->start = [&setup, measure = contender->start()]() -> Measure {
      return [measure, files = std::make_shared<Scratch>(setup.files.path())] {
        feature_directory = files->path();
        return measure();
      };
    };
  }
  row.max_rounds = 7;
  return row;
}

Experiment FileRead(const std::string& name, const std::string& directory, double target) {
  Experiment read = Pair(name, "file_read", "libuv/file_read", target);
  for (Contender* contender : {&read.peer, &read.rivals[0]}) {
    contender->start = [directory, measure = contender->start()]() -> Measure {
      return [measure, files = std::make_shared<Scratch>(directory)] {
        file_to_read = files->Fill("read", kReadSize);
        return measure();
      };
    };
  }
  return read;
}

}  // namespace

void AddInProcess(const Setup& setup, Catalog& catalog) {
  std::string program = "compare";
  std::string time = "--benchmark_min_time=" + std::to_string(setup.seconds) + "s";
  char* argv[] = {program.data(), time.data()};
  int argc = 2;
  benchmark::Initialize(&argc, argv);

  catalog.headline = {
      Pair("yield", "yield/10", "Boost.Fiber/yield/10", 5),
      Pair("spawn", "spawn/1", "Boost.Fiber/spawn/0", 5),
      Pair("channel", "channel", "Boost.Fiber/channel", 3),
      Pair("timer", "timer/100000", "libuv/timer/100000", 3),
      Pair("post", "post/0", "Asio/post/0", 3),
      Pool("pool", "1", 3),
      Pool("pool", "64", 2),
      FileRead("file_read", setup.files.path(), 10),
  };
  for (const std::string fibers : {"100", "1000", "10000"}) {
    catalog.further.push_back(
        Pair("yield_" + fibers, "yield/" + fibers, "Boost.Fiber/yield/" + fibers));
  }
  catalog.further.push_back(Pair("spawn_dispatch", "spawn/1", "Boost.Fiber/spawn/1"));
  Experiment two_loops = Pair("spawn_two_loops", "spawn/2", "Weft/spawn/1");
  two_loops.peer.name = "one loop";
  catalog.further.insert(catalog.further.end(),
                         {two_loops, Pair("timer_1000000", "timer/1000000", "libuv/timer/1000000"),
                          Pair("post_allocating", "post/1", "Asio/post/1"), Pool("offload", "1", 0),
                          Pool("offload", "64", 0), FileRead("file_read_tmpfs", "/dev/shm", 0),
                          Pool("pool_computing", "1", 0), Pool("pool_computing", "64", 0),
                          Pool("pool_blocking", "1", 0), Pool("pool_blocking", "4", 0)});
  AddFibers(setup, catalog.fibers);
  for (const auto& [name, small, large] : kFeatures) {
    for (const int size : {small, large})
      catalog.features.push_back(TimeFeature(setup, name, size));
  }
}

}  // namespace weft::bench
