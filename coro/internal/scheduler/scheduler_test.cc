#include "weft/coro/internal/scheduler/scheduler.h"

#include <cstdlib>
#include <deque>
#include <random>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "weft/coro/internal/scheduler/ready_queue.h"
#include "weft/loop/testing/backends.h"

namespace weft {
namespace {

using internal::Fiber;
using internal::Scheduler;

class SchedulerTest : public testing::LoopTest {
 protected:
  template <typename F>
  static absl::Status Start(Scheduler& scheduler, F function) {
    auto entry = [](void* record) noexcept -> Context& {
      Fiber& self = *static_cast<Fiber*>(record);
      self.scheduler.Run(self);
      return self.scheduler.Exit(self);
    };
    const auto fiber = scheduler.Create(0, internal::Closure::Of(function), entry, false);
    if (fiber.ok()) scheduler.Admit(**fiber);
    return fiber.status();
  }

  // The order in which three fibers run, twice each.
  std::string Turns(internal::SchedulerOptions options) {
    Scheduler scheduler(loop(), stacks_, std::move(options));
    std::string turns;
    for (const char name : {'a', 'b', 'c'}) {
      auto twice = [&, name] {
        turns += name;
        scheduler.Yield(internal::CurrentFiber());
        turns += name;
      };
      if (!Start(scheduler, twice).ok()) turns += '!';
    }
    RunUntil([&] { return scheduler.fiber_count() == 0; });
    return turns;
  }

  StackPool stacks_;
};
WEFT_ON_EACH_BACKEND(SchedulerTest);

TEST_P(SchedulerTest, RunsFibersWithNoRuntimeOrScope) {
  EXPECT_EQ(Turns({}), "abcabc");
  EXPECT_EQ(Turns({.max_fibers = 2}), "!abab");
  EXPECT_EQ(Turns({.pick = [](size_t ready) { return ready - 1; }}), "ccbbaa");
}

TEST_P(SchedulerTest, ItsReadyQueueAgreesWithADeque) {
  Scheduler scheduler(loop(), stacks_, {});
  std::deque<Fiber> fibers;
  std::deque<Fiber*> outside;
  for (int i = 0; i < 6; ++i) {
    outside.push_back(
        &fibers.emplace_back(scheduler, Stack{}, [](void*) noexcept -> Context& { std::abort(); }));
  }
  internal::ReadyQueue queue;
  std::deque<Fiber*> model;
  std::minstd_rand random(1);
  for (int step = 0; step < 10'000; ++step) {
    const bool pushes = !outside.empty() && (model.empty() || random() % 2 == 0);
    const bool pops = !model.empty() && (!pushes || random() % 2 == 0);
    const size_t index = pops && !pushes ? random() % model.size() : 0;
    Fiber* taken = nullptr;
    if (pushes) {
      model.push_back(outside.back());
      outside.pop_back();
      pops ? void(taken = &queue.Exchange(*model.back())) : queue.Push(*model.back());
    } else {
      taken = &queue.Take(index);
    }
    if (pops) {
      ASSERT_EQ(taken, model[index]);
      model.erase(model.begin() + index);
      outside.insert(outside.begin(), taken);
    }
    ASSERT_EQ(queue.size(), model.size());
  }
}

}  // namespace
}  // namespace weft
