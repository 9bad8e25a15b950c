// What the gdb script is tested on: it parks fibers on two loops, then aborts in a third.

#include <cstdlib>

#include "weft/coro/channel.h"
#include "weft/coro/event.h"
#include "weft/coro/fiber.h"
#include "weft/coro/run_main.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"

namespace {

// What follows each call keeps it from being a tail call, which would leave no frame.
[[gnu::noinline]] void WaitsForAnOrder(weft::Channel<int>& orders) {
  orders.Receive().IgnoreError();
  std::exit(1);
}

[[gnu::noinline]] void SleepsFarAway(weft::Event& asleep) {
  weft::CurrentLoop().Post([&asleep] { asleep.Set(); });
  weft::Sleep(absl::Hours(1)).IgnoreError();
  std::exit(1);
}

[[gnu::noinline]] void GivesUp(weft::Event& asleep) {
  asleep.Wait().IgnoreError();
  std::abort();
}

}  // namespace

int main() {
  weft::Channel<int> orders;
  weft::Event asleep;
  auto run = [&] {
    return weft::WithScope([&](weft::Scope& scope) {
      WEFT_RETURN_IF_ERROR(scope.Spawn({.name = "clerk"}, [&] { WaitsForAnOrder(orders); }));
      WEFT_RETURN_IF_ERROR(
          scope.Spawn({.name = "sleeper", .loop = 1}, [&] { SleepsFarAway(asleep); }));
      return scope.Spawn({.name = "quitter"}, [&] { GivesUp(asleep); });
    });
  };
  return weft::RunMain(run, {.loops = 2});
}
