// WEFT_REQUIRE stops the program when a caller breaks one of Weft's rules, in every build mode.
// Operating errors are returned as values instead.

#ifndef WEFT_QUEUE_REQUIRE_H_
#define WEFT_QUEUE_REQUIRE_H_

#if __cplusplus < 202002L
#error "Weft needs C++20. Add `build --cxxopt=-std=c++20` to your .bazelrc."
#endif

namespace weft {

// Prints `rule` and aborts. Any thread, and safe in a signal handler.
[[noreturn]] __attribute__((cold)) void Die(const char* rule, const char* file, int line);

}  // namespace weft

#define WEFT_DIE(rule) ::weft::Die(rule, __FILE__, __LINE__)
#define WEFT_REQUIRE(condition, rule) \
  (__builtin_expect(static_cast<bool>(condition), true) ? void() : WEFT_DIE(rule))

// Around code that links a local variable into a longer-lived structure, and checks that it leaves.
#if defined(__clang__) || __GNUC__ < 12
#define WEFT_INTERNAL_BEGIN_LINKING
#define WEFT_INTERNAL_END_LINKING
#else
#define WEFT_INTERNAL_BEGIN_LINKING \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wdangling-pointer\"")
#define WEFT_INTERNAL_END_LINKING _Pragma("GCC diagnostic pop")
#endif

#endif  // WEFT_QUEUE_REQUIRE_H_
