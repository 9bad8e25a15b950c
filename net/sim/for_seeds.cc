#include "weft/net/sim/for_seeds.h"

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "gtest/gtest.h"
#include "weft/coro/status.h"
#include "weft/loop/support/chained_signal.h"
#include "weft/loop/support/print_raw.h"

// A sanitizer's report ends the process without a signal.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak]] void __sanitizer_set_death_callback(void (*callback)());

namespace weft::sim {
namespace {

using support::ChainedSignal;

constinit thread_local char replay_line[128];

void PrintReplayLine() { support::PrintRaw(replay_line); }

void OnCrash(int signal, siginfo_t* info, void* context);

constinit support::ChainedSignal abort_signal(SIGABRT, OnCrash);
constinit support::ChainedSignal segv_signal(SIGSEGV, OnCrash);

void OnCrash(int signal, siginfo_t* info, void* context) {
  PrintReplayLine();
  if ((signal == SIGABRT ? abort_signal : segv_signal).Forward(info, context)) return;
  std::signal(signal, SIG_DFL);
  raise(signal);
}

std::optional<uint64_t> NumberIn(const char* variable) {
  const char* const text = std::getenv(variable);
  if (text == nullptr || *text == '\0') return std::nullopt;
  uint64_t number = 0;
  if (!absl::SimpleAtoi(text, &number))
    ADD_FAILURE() << variable << "=" << text << " is not a whole number";
  return number;
}

int FailuresSoFar() {
  const ::testing::TestInfo* const test = ::testing::UnitTest::GetInstance()->current_test_info();
  int failures = 0;
  for (int i = 0; test != nullptr && i < test->result()->total_part_count(); ++i) {
    failures += test->result()->GetTestPartResult(i).failed() ? 1 : 0;
  }
  return failures;
}

}  // namespace

void ForSeeds(uint64_t count, absl::FunctionRef<absl::Status(Simulation&)> test,
              const Options& options) {
  const int failures_before = FailuresSoFar();
  const std::optional<uint64_t> only = NumberIn("WEFT_SEED");
  count = only ? 1 : NumberIn("WEFT_SEEDS").value_or(count);
  const bool traces = NumberIn("WEFT_TRACE").value_or(0) != 0;
  if (count == 0) ADD_FAILURE() << "there are no seeds to run";

  if (__sanitizer_set_death_callback != nullptr) __sanitizer_set_death_callback(PrintReplayLine);
  abort_signal.Acquire();
  segv_signal.Acquire();
  const absl::Cleanup restore = [] {
    replay_line[0] = '\0';
    segv_signal.Release();
    abort_signal.Release();
  };

  for (uint64_t run = 1; run <= count && FailuresSoFar() == failures_before; ++run) {
    const uint64_t seed = only.value_or(run);
    absl::SNPrintF(replay_line, sizeof replay_line, "Seed %d failed. Replay it with WEFT_SEED=%d\n",
                   seed, seed);
    SCOPED_TRACE(replay_line);
    Simulation simulation(seed, options);
    const absl::Status status = CatchExceptions([&] { return test(simulation); });
    if (traces) std::fputs(simulation.Trace().c_str(), stdout);
    if (status.ok()) continue;
    ADD_FAILURE() << status.ToString(absl::StatusToStringMode::kWithNoExtraData);
    return;
  }
}

}  // namespace weft::sim
