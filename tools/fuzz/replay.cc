// Runs a fuzzer as an ordinary test: on the files that it is given, and on seeded changes to them.

#include <fstream>
#include <iterator>
#include <random>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "weft/tools/fuzz/fuzz.h"

namespace weft::fuzz {
namespace {

void Replay(const std::string& bytes) {
  const std::vector<uint8_t> exact(bytes.begin(), bytes.end());  // So that ASan sees an overrun.
  EXPECT_EQ(LLVMFuzzerTestOneInput(exact.data(), exact.size()), 0);
}

TEST(Corpus, PassesAsItIsAndWithChanges) {
  const std::vector<std::string> arguments = ::testing::internal::GetArgvs();
  ASSERT_GT(arguments.size(), 1U) << "there is no corpus";
  std::minstd_rand random(1);
  for (size_t i = 1; i < arguments.size(); ++i) {
    if (arguments[i].starts_with("--")) continue;
    std::ifstream file(arguments[i]);
    ASSERT_TRUE(file) << arguments[i];
    std::string bytes(std::istreambuf_iterator<char>(file), {});
    for (int change = 0; change < 20 && !bytes.empty(); ++change) {
      Replay(bytes);
      bytes[random() % bytes.size()] = static_cast<char>(random() >> 8);
    }
  }
}

}  // namespace
}  // namespace weft::fuzz
