// Checks the context switch against the ABI. It needs no library but the C++ runtime, so that it
// can be built for another processor and run under qemu.

#include <unwind.h>

#include <algorithm>
#include <array>
#include <cfenv>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <utility>
#include <vector>

#include "weft/coro/context.h"

extern "C" void weft_context_inspect(const void* suspended, void (*function)(void*),
                                     void* argument);

namespace {

void Expect(bool ok, const char* what) {
  if (ok) return;
  std::fprintf(stderr, "not true: %s\n", what);
  std::_Exit(1);
}

template <typename T>
[[gnu::always_inline]] inline void InRegister(T& value) {
  if constexpr (std::is_integral_v<T>) {  // NOLINT(bugprone-branch-clone): the constraints differ.
    asm volatile("" : "+r"(value));
  } else {
#ifdef __aarch64__
    asm volatile("" : "+w"(value));
#else
    asm volatile("" : "+x"(value));
#endif
  }
}

// More values are alive across the switch than there are registers that a callee must keep.
template <size_t... kIndex>
[[gnu::noinline]] void SwitchHolding(uint64_t seed, weft::Context& from, weft::Context& to,
                                     std::index_sequence<kIndex...>) {
  std::array<uint64_t, sizeof...(kIndex)> integers{(seed + kIndex)...};
  std::array<double, sizeof...(kIndex)> reals{static_cast<double>(seed + kIndex)...};
  ((InRegister(integers[kIndex]), InRegister(reals[kIndex])), ...);
  from.SwitchTo(to);
  ((InRegister(integers[kIndex]), InRegister(reals[kIndex])), ...);
  Expect(((integers[kIndex] == seed + kIndex && reals[kIndex] == seed + kIndex) && ...),
         "registers are kept");
}

void Switch(uint64_t seed, weft::Context& from, weft::Context& to) {
  SwitchHolding(seed, from, to, std::make_index_sequence<12>());
}

// The return addresses on the stack.
void Trace(void* addresses) {
  auto note = [](_Unwind_Context* frame, void* all) {
    static_cast<std::vector<uintptr_t>*>(all)->push_back(_Unwind_GetIP(frame));
    return _URC_NO_REASON;
  };
  Expect(_Unwind_Backtrace(note, addresses) == _URC_END_OF_STACK, "the unwind chain ends");
}

struct Pair {
  static weft::Context& Other(void* argument) noexcept {
    Pair& pair = *static_cast<Pair*>(argument);
    Expect(reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) % 16 == 0, "it starts aligned");
    Expect(!std::current_exception(), "it starts with no exception");
    std::fesetround(FE_UPWARD);
    try {
      throw 2;
    } catch (...) {
      pair.TakeTurns();
      Expect(Caught() == 2 && std::fegetround() == FE_UPWARD, "it keeps its exception and mode");
    }
    pair.ended = true;
    return pair.home;
  }

  [[gnu::noinline]] void TakeTurns() {
    caller = reinterpret_cast<uintptr_t>(__builtin_return_address(0));
    for (uint64_t round = 0; round < 1000; ++round) Switch(round * 100, other, home);
  }

  static int Caught() {
    try {
      throw;
    } catch (int number) {
      return number;
    }
  }

  std::vector<char> stack = std::vector<char>(size_t{256} << 10);
  weft::Context home;
  weft::Context other{stack, Other, this};
  uintptr_t caller = 0;
  bool ended = false;
};

}  // namespace

int main() {
  Pair pair;
  try {
    throw 1;
  } catch (...) {
    for (uint64_t round = 0; !pair.ended; ++round) {
      Switch(1'000'000 + round * 100, pair.home, pair.other);
      Expect(Pair::Caught() == 1 && std::fegetround() == FE_TONEAREST, "so does its maker");
      if (round != 5) continue;
      std::vector<uintptr_t> addresses;
      weft_context_inspect(pair.other.stack_pointer(), Trace, &addresses);
      Expect(std::ranges::count(addresses, pair.caller) == 1,
             "a suspended context has its own backtrace");
    }
  }
  std::puts("the context switch keeps the ABI");
}
