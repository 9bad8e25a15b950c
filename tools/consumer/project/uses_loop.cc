#include <cstdio>

#include "weft/loop/loop.h"
#include "weft/loop/timer.h"

int main() {
  const auto loop = weft::Loop::Create();
  if (!loop.ok()) return 1;
  weft::Timer timer;
  timer.Start(**loop, absl::Milliseconds(1), [] { std::puts("loop works"); });
  (*loop)->Run();
}
