// A fiber's name and spawn site, for dumps and reports.

#ifndef WEFT_CORO_INTERNAL_SCHEDULER_IDENTITY_H_
#define WEFT_CORO_INTERNAL_SCHEDULER_IDENTITY_H_

#include <array>
#include <cstdint>
#include <source_location>
#include <span>
#include <string>
#include <string_view>

#if defined(__clang__) && __clang_major__ < 16
#error "Weft's fibers need clang 16 or later, or GCC 12 or later."
#endif

namespace weft::internal {

struct SpawnSite {
  // NOLINTNEXTLINE(google-explicit-constructor)
  constexpr SpawnSite(std::source_location location)
      : text(location.file_name()), line(location.line()) {}

  // A variadic call such as All cannot be told its caller. But the compiler's name for a lambda's
  // type says where it was written.
  template <typename F>
  static constexpr SpawnSite OfType() {
    SpawnSite site = std::source_location();
    site.text = __PRETTY_FUNCTION__;
    return site;
  }

  const char* text;
  uint32_t line;  // 0 for a type.
};

struct Identity {
  Identity() { name[0] = '\0'; }

  // Keeps the first 47 bytes, with '?' for control characters.
  void SetName(std::string_view text);

  // "\"name\" (spawned at file.cc:12)", in `buffer`. Safe in a signal handler.
  std::string_view Describe(std::span<char> buffer) const;

  // The name, or else "file.cc:12", or else nothing.
  std::string ShortName() const;

  SpawnSite site = std::source_location();
  std::array<char, 48> name;  // Ends with a NUL.
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SCHEDULER_IDENTITY_H_
