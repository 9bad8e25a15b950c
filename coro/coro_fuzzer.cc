// Arbitrary trees of scopes, timeouts, shields and waits, in virtual time. A model says when each
// block is cancelled, and so how and when each wait must end.

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <vector>

#include "weft/coro/cancel.h"
#include "weft/coro/channel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/mutex.h"
#include "weft/coro/runtime.h"
#include "weft/coro/scope.h"
#include "weft/loop/sim/sim_backend.h"
#include "weft/tools/fuzz/fuzz.h"

namespace weft {
namespace {

// Durations are whole seconds. The simulation's clock also creeps, by far less than this.
constexpr absl::Duration kCreep = absl::Milliseconds(200);

struct Step {
  enum Kind {
    kSleep,
    kYield,
    kSend,
    kReceive,
    kSelect,
    kLock,
    kFail,
    kCancel,
    kTimeout,
    kShield,
    kScope,
    kSpawn
  };
  Kind kind;
  size_t number;
  std::vector<Step> inside;
};

std::vector<Step> Parse(fuzz::Input& input, int depth) {
  std::vector<Step> steps(depth == 0 ? 6 : input.Below(5));
  for (Step& step : steps) {
    step = {static_cast<Step::Kind>(input.Below(Step::kSpawn + 1)), input.Below(6)};
    if (step.kind >= Step::kTimeout && depth < 5) step.inside = Parse(input, depth + 1);
  }
  return steps;
}

struct Block {
  // When it is, or will be, cancelled.
  Instant End() const { return outer == nullptr ? own : std::min(own, outer->End()); }
  bool told() const { return was_told || (outer != nullptr && outer->told()); }
  void Cancel() { own = std::min(own, Now()), was_told = true; }

  const Block* outer = nullptr;  // Null for a shield.
  Instant own = Instant::Never();
  bool was_told = false;
};

struct Family {
  Scope& scope;
  Block& block;
  int running = 0;
  bool failed = false;
};

class Interpreter {
 public:
  void Main(const std::vector<Step>& steps) {
    RunScope(steps, Block());
    for (Channel<int>& channel : channels_) {
      for (std::optional<int> value; channel.TryReceive(value) == TryResult::kDone;) {
        received_.insert(*value);
      }
    }
    WEFT_FUZZ_CHECK(received_ == sent_);
  }

 private:
  // Returns false if it ended by failing.
  bool Run(const std::vector<Step>& steps, const Block& block, Family& family) {
    return std::ranges::all_of(steps, [&](const Step& step) { return Do(step, block, family); });
  }

  bool Do(const Step& step, const Block& block, Family& family) {
    const absl::Duration time = absl::Seconds(step.number);
    switch (step.kind) {
      case Step::kSleep:
        return Nap(time, block), true;
      case Step::kYield:
        return Yield(), true;
      case Step::kSend:
      case Step::kReceive:
      case Step::kSelect:
        return Exchange(step, block), true;
      case Step::kLock: {
        const MutexLock lock(mutex_);
        WEFT_FUZZ_CHECK(++holders_ == 1);
        Nap(time, block);
        return --holders_, true;
      }
      case Step::kFail:
        return false;
      case Step::kCancel:
        family.block.Cancel();
        return family.scope.Cancel(), true;
      case Step::kTimeout: {
        const Block inner{&block, Now() + time};
        const Timeout timeout(inner.own);
        return Run(step.inside, inner, family);
      }
      case Step::kShield: {
        const Shield shield;
        return Run(step.inside, Block(), family);
      }
      case Step::kScope:
        return RunScope(step.inside, block), true;
      case Step::kSpawn:
        ++family.running;
        WEFT_FUZZ_CHECK(family.scope.Spawn([&] { return Member(step.inside, family); }).ok());
    }
    return true;
  }

  absl::Status Member(const std::vector<Step>& steps, Family& family) {
    const bool ok = Run(steps, family.block, family);
    --family.running;
    if (ok) return absl::OkStatus();
    family.failed = true;
    family.block.Cancel();
    return absl::DataLossError("as planned");
  }

  void RunScope(const std::vector<Step>& steps, const Block& outer) {
    Block block{&outer};
    std::optional<Family> family;
    const absl::Status status = WithScope(
        [&](Scope& scope) { return Member(steps, family.emplace(Family{scope, block, 1})); });
    WEFT_FUZZ_CHECK(family->running == 0);
    WEFT_FUZZ_CHECK(family->failed ? absl::IsDataLoss(status) : status.ok());
  }

  // Returns whether the wait succeeded.
  template <typename Call>
  static bool Wait(const Block& block, Call call) {
    const Instant start = Now();
    const bool must_fail = block.told() || block.End() + kCreep < start;
    const absl::Status status = call();
    WEFT_FUZZ_CHECK(status.ok() ? !must_fail : IsCancellation(status) && block.End() <= Now());
    WEFT_FUZZ_CHECK(Now() <= std::max(start, block.End()) + kCreep);
    return status.ok();
  }

  static void Nap(absl::Duration time, const Block& block) {
    const Instant due = Now() + time;
    WEFT_FUZZ_CHECK(!Wait(block, [&] { return SleepUntil(due); }) || Now() >= due);
    WEFT_FUZZ_CHECK(Now() <= due + kCreep);
  }

  void Exchange(const Step& step, const Block& outer) {
    const Block block{&outer, Now() + absl::Seconds(3)};
    const Timeout timeout(block.own);
    Channel<int>& channel = channels_[step.number % 2];
    int value = next_value_++;
    std::optional<int> got;
    const bool done = Wait(block, [&]() -> absl::Status {
      if (step.kind == Step::kSend) return channel.Send(value);
      if (step.kind == Step::kSelect) {
        return Select(channel.Sending(value), channels_[step.number / 2 % 2].Receiving(got))
            .status();
      }
      WEFT_ASSIGN_OR_RETURN(got, channel.Receive());
      return absl::OkStatus();
    });
    WEFT_FUZZ_CHECK(done || !got);
    if (done) got ? received_.insert(*got) : sent_.insert(value);
  }

  std::array<Channel<int>, 2> channels_{Channel<int>(0), Channel<int>(2)};
  std::multiset<int> sent_;
  std::multiset<int> received_;
  int next_value_ = 0;
  Mutex mutex_;
  int holders_ = 0;
};

struct Shuffled final : ReadyOrder {
  explicit Shuffled(size_t seed) : random(seed) {}
  size_t Pick(size_t ready) override { return random() % ready; }

  std::minstd_rand random;
};

void FuzzFibers(fuzz::Input& input) {
  static StackPool* const stacks = new StackPool;
  static ThreadPool* const unused = new ThreadPool;
  const size_t seed = input.Below(8);
  const std::vector<Step> steps = Parse(input, 0);
  const auto world = std::make_shared<sim::World>(1, sim::Conditions{});
  Loop loop(std::make_unique<sim::SimBackend>(
      std::make_shared<sim::SimHost>(world, world->AddMachine("host"))));
  Shuffled order(seed);
  Runtime runtime({}, {&loop}, *unused, seed < 4 ? nullptr : &order, stacks);
  WEFT_FUZZ_CHECK(
      runtime.RunOnFirstLoop([&] { return Interpreter().Main(steps), absl::OkStatus(); }).ok());
}

}  // namespace
}  // namespace weft

WEFT_FUZZ(input) { weft::FuzzFibers(input); }
