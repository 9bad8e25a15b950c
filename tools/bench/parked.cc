// Prints what a million parked fibers cost, page tables included, and what is left afterwards.

#include <cstdint>
#include <cstdio>
#include <fstream>
#include <string>

#include "weft/coro/event.h"
#include "weft/coro/fiber.h"
#include "weft/coro/run_main.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"

namespace {

constexpr int kFibers = 1'000'000;

double FootprintKib() {
  double total = 0;
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmRSS:") || line.starts_with("VmPTE:"))
      total += std::stod(line.substr(6));
  }
  return total;
}

absl::Status Main() {
  const double before = FootprintKib();
  weft::Event go;
  int parked = 0;
  WEFT_RETURN_IF_ERROR(weft::WithScope([&](weft::Scope& scope) {
    for (int i = 0; i < kFibers; ++i)
      WEFT_RETURN_IF_ERROR(scope.Spawn([&] { return ++parked, go.Wait(); }));
    while (parked < kFibers) weft::Yield();
    std::printf("%d parked fibers: %.2f KiB each\n", kFibers, (FootprintKib() - before) / kFibers);
    go.Set();
    return absl::OkStatus();
  }));
  WEFT_RETURN_IF_ERROR(weft::Sleep(absl::Seconds(10)));
  std::printf("ten seconds after they end: %.1f MiB in all\n", (FootprintKib() - before) / 1024);
  return absl::OkStatus();
}

}  // namespace

int main() { return weft::RunMain(Main, {.loops = 1}); }
