#include "weft/net/sim/internal/search/trial.h"

#include <algorithm>
#include <csignal>
#include <cstddef>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "gtest/gtest-spi.h"
#include "weft/coro/status.h"
#include "weft/loop/support/chained_signal.h"
#include "weft/loop/support/print_raw.h"

// A sanitizer's report ends the process without a signal.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak]] void __sanitizer_set_death_callback(void (*callback)());

namespace weft::sim::internal {
namespace {

using support::PrintRaw;

struct Running {
  std::string replay_line;
  ::testing::TestPartResultArray results;
  const std::vector<Fault>* faults = nullptr;
};

constinit thread_local Running* running = nullptr;

void PrintRun() {
  const Running* const run = std::exchange(running, nullptr);
  if (run == nullptr) return;
  PrintRaw(run->replay_line.c_str());
  for (size_t i = 0; run->faults != nullptr && i < run->faults->size(); ++i) {
    for (const char* part :
         {i == 0 ? "Its faults:\n  " : "  ", (*run->faults)[i].description.c_str(), "\n"})
      PrintRaw(part);
  }
  for (int i = 0; i < run->results.size(); ++i) {
    if (!run->results.GetTestPartResult(i).failed()) continue;
    for (const char* part : {"It had failed: ", run->results.GetTestPartResult(i).message(), "\n"})
      PrintRaw(part);
  }
}

void OnCrash(int signal, siginfo_t* info, void* context);

constinit support::ChainedSignal abort_signal(SIGABRT, OnCrash);
constinit support::ChainedSignal segv_signal(SIGSEGV, OnCrash);

void OnCrash(int signal, siginfo_t* info, void* context) {
  PrintRun();
  if ((signal == SIGABRT ? abort_signal : segv_signal).Forward(info, context)) return;
  std::signal(signal, SIG_DFL);
  raise(signal);
}

}  // namespace

Trial::Trial(Test test, const Options& options) : test_(test), options_(options) {
  if (__sanitizer_set_death_callback != nullptr) __sanitizer_set_death_callback(PrintRun);
  abort_signal.Acquire();
  segv_signal.Acquire();
}

Trial::~Trial() {
  segv_signal.Release();
  abort_signal.Release();
}

Outcome Trial::Run(const Scenario& scenario, Record record, absl::Duration time_limit) const {
  Running run{absl::StrCat("Seed ", scenario.seed,
                           " failed. Replay it with WEFT_SEED=", scenario.ToString(), "\n")};
  const absl::Cleanup restore = [outer = std::exchange(running, &run)] { running = outer; };
  using Reporter = ::testing::ScopedFakeTestPartResultReporter;
  const Reporter reporter(Reporter::INTERCEPT_ONLY_CURRENT_THREAD, &run.results);
  Options options = options_;
  options.time_limit = std::min(options.time_limit, time_limit);
  Outcome outcome{scenario};
  {
    Simulation simulation(std::make_unique<Engine>(scenario, options));
    Engine& engine = *simulation.engine_;
    run.faults = &engine.faults().faults();
    outcome.status = CatchExceptions([&] { return test_(simulation); });
    run.faults = nullptr;
    if (engine.nodes().size() > 1 && engine.nodes().front().starts() == 0 &&
        run.results.size() == 0)
      outcome.status.Update(
          absl::FailedPreconditionError("the test added hosts, and never called Run"));
    bool failed = !outcome.status.ok();
    for (int i = 0; i < run.results.size(); ++i)
      failed = failed || run.results.GetTestPartResult(i).failed();
    if (failed || scenario.only) outcome.faults = engine.faults().faults();
    outcome.states = engine.states();
    outcome.excused_exits = simulation.ExcusedExits();
    outcome.digest = engine.world().choices().digest();
    outcome.elapsed = simulation.Elapsed();
    if (record == Record::kAlways || (record == Record::kIfFailed && failed)) {
      outcome.trace = simulation.Trace();
      outcome.timeline = simulation.Timeline();
    }
  }
  for (int i = 0; i < run.results.size(); ++i) {
    const ::testing::TestPartResult& result = run.results.GetTestPartResult(i);
    if (result.failed()) outcome.expectations.push_back(result);
    if (result.skipped()) outcome.skipped = result.message();
  }
  return outcome;
}

}  // namespace weft::sim::internal
