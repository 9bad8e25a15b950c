#include <fstream>
#include <sstream>
#include <string>

#include "gtest/gtest.h"

namespace {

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
