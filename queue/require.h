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

#endif  // WEFT_QUEUE_REQUIRE_H_
