#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <thread>

#include "gtest/gtest.h"
#include "weft/loop/testing/backends.h"
#include "weft/loop/testing/process_state.h"
#include "weft/tools/testing/program.h"

namespace weft::testing {
namespace {

class ExampleTest : public BackendTest {
 protected:
  static Program Start(std::vector<std::string> command) {
    command[0] = "tools/examples/" + command[0];
    return Program(command, {"WEFT_BACKEND=" + AbslUnparseFlag(GetParam())});
  }
};
WEFT_ON_EACH_BACKEND(ExampleTest);

TEST_P(ExampleTest, TheCallbackServerRepliesAndStops) {
  Program server = Start({"callback_server", "0"});
  const uint16_t port = server.ReadPort();
  Client idle(port), bulk(port);
  idle.Send("Hello, 1");
  EXPECT_EQ(idle.Receive(8), "HELLO, 1");
  const std::jthread writer([&] { bulk.Send(std::string(3'000'000, 'a')), bulk.CloseWrite(); });
  EXPECT_TRUE(bulk.ReceiveRest() == std::string(3'000'000, 'A'));
  server.Signal(SIGTERM);
  EXPECT_EQ(idle.ReceiveRest(), "");
  EXPECT_EQ(server.Wait(), 0);
}

TEST_P(ExampleTest, TheEmbeddedLoopHearsATimerAndAPost) {
  Program program = Start({"embedded_loop"});
  EXPECT_EQ(program.ReadRest(),
            "poll: the program's own event\n"
            "weft: a timer that was started outside the loop\n"
            "weft: a post from another thread\n");
  EXPECT_EQ(program.Wait(), 0);
}

// Bit by bit, from the definition.
std::string Crc32c(const std::string& bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82f63b78);
  }
  char hex[9];
  std::snprintf(hex, sizeof hex, "%08x", ~crc);
  return hex;
}

TEST_P(ExampleTest, ChecksumCoversATreeInOrder) {
  const TempDirectory tree;
  const std::string large = Pattern((size_t{1} << 20) + 5);
  std::string expected = "e3069283  " + tree.Write("a/check", "123456789") + "\n";
  expected += "00000000  " + tree.Write("b", "") + "\n";
  expected += Crc32c(large) + "  " + tree.Write("c/d/large", large) + "\n";
  for (int i = 10; i < 60; ++i) {
    expected += Crc32c(Pattern(i)) + "  " + tree.Write("e/" + std::to_string(i), Pattern(i)) + "\n";
  }
  std::filesystem::create_directory_symlink(".", tree / "loop");
  Program checksum = Start({"checksum", tree.path()});
  EXPECT_EQ(checksum.ReadRest(), expected);
  EXPECT_EQ(checksum.Wait(), 0);

  Program missing = Start({"checksum", "/no/such"});
  EXPECT_EQ(missing.ReadRest(), "checksum: list /no/such: No such file or directory\n");
  EXPECT_EQ(missing.Wait(), 1);
}

std::string Contents(const char* path) {
  std::ostringstream contents;
  contents << std::ifstream(path).rdbuf();
  return contents.str();
}

TEST(Readme, ShowsTheProgramThatIsBuilt) {
  const std::string program = Contents("tools/examples/hello_echo.cc");
  ASSERT_FALSE(program.empty());
  EXPECT_NE(Contents("README.md").find("```cpp\n" + program + "```"), std::string::npos);
}

}  // namespace
}  // namespace weft::testing
