// What a fuzzer is written with. CONTRIBUTING.md says how to run one.
//
//   WEFT_FUZZ(input) {
//     while (!input.empty()) Step(input.Below(4));
//     WEFT_FUZZ_CHECK(AgreesWithTheModel());
//   }

#ifndef WEFT_TOOLS_FUZZ_FUZZ_H_
#define WEFT_TOOLS_FUZZ_FUZZ_H_

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <utility>

namespace weft::fuzz {

// Choices, a byte each. After the last they are all 0.
class Input {
 public:
  explicit Input(std::string_view bytes) : bytes_(bytes) {}

  bool empty() const { return bytes_.empty(); }
  // `limit` is from 1 to 256.
  size_t Below(size_t limit) { return empty() ? 0 : static_cast<uint8_t>(Take(1)[0]) % limit; }
  std::string_view Take(size_t most) {
    const std::string_view taken = bytes_.substr(0, most);
    bytes_.remove_prefix(taken.size());
    return taken;
  }
  std::string_view Rest() { return std::exchange(bytes_, {}); }

 private:
  std::string_view bytes_;
};

[[noreturn]] inline void Fail(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
  std::abort();
}

}  // namespace weft::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

#define WEFT_FUZZ(input)                                                    \
  static void FuzzOne(::weft::fuzz::Input& input);                          \
  extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) { \
    ::weft::fuzz::Input all({reinterpret_cast<const char*>(data), size});   \
    FuzzOne(all);                                                           \
    return 0;                                                               \
  }                                                                         \
  static void FuzzOne(::weft::fuzz::Input& input)

#define WEFT_FUZZ_CHECK(...) \
  ((__VA_ARGS__) ? void() : ::weft::fuzz::Fail(#__VA_ARGS__, __FILE__, __LINE__))

#endif  // WEFT_TOOLS_FUZZ_FUZZ_H_
