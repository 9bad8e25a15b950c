#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

#include "absl/base/config.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/loop/testing/process_state.h"
#include "weft/tools/testing/program.h"

namespace weft::testing {
namespace {

using ::testing::ContainsRegex;

class GdbTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!Shell("gdb -nx -batch -ex 'python print(6 * 7)'").ends_with("42\n"))
      GTEST_SKIP() << "no gdb with Python";
  }

  // In a scratch directory.
  std::string Shell(const std::string& script) {
    const std::string here = std::filesystem::current_path();
    return testing::Shell(
        "cd \"$SCRATCH\" && " + script,
        {"HOME=" + scratch_.path(), "SCRATCH=" + scratch_.path(),
         "STUCK=" + here + "/tools/gdb/stuck", "SCRIPT=" + here + "/tools/gdb/weft.py"});
  }

  void ExpectEveryFiber(const std::string& before, const std::string& core = "") {
    const std::string output = Shell(
        "gdb -nx -batch -x \"$SCRIPT\" " + before +
        " -ex 'weft fibers' -ex 'weft bt' -ex 'echo ONE\\n' -ex 'weft bt sleeper' \"$STUCK\" " +
        core);
    const std::string frames = "\n( +\\| [^\n]*\n)*[^\n]*";
    EXPECT_THAT(output, ContainsRegex(
                            "\nfiber 0x[0-9a-f]+ \"main\" [^\n]* on loop 0: waiting for children\n"
                            "  fiber 0x[0-9a-f]+ \"clerk\" .spawned at tools/gdb/stuck.cc:"));
    EXPECT_THAT(output, ContainsRegex("on loop 0: waiting for channel receive" + frames +
                                      "WaitsForAnOrder"));
    EXPECT_THAT(output, ContainsRegex("\"quitter\"[^\n]*running" + frames + "GivesUp"));
    EXPECT_THAT(output, ContainsRegex("ONE\n[^\n]*on loop 1: waiting for sleep" + frames +
                                      "SleepsFarAway[^\n]*stuck.cc:[0-9]+"));
  }

  const TempDirectory scratch_;
};

TEST_F(GdbTest, ShowsALiveProcess) { ExpectEveryFiber("-ex run"); }

// A sanitizer's shadow memory would make the core terabytes long.
#if !defined(ABSL_HAVE_ADDRESS_SANITIZER) && !defined(ABSL_HAVE_THREAD_SANITIZER)

TEST_F(GdbTest, ShowsACoreFromTheKernel) {
  std::string pattern;
  std::ifstream("/proc/sys/kernel/core_pattern") >> pattern;
  if (pattern != "core" || !Shell("ulimit -c unlimited").empty())
    GTEST_SKIP() << "cores go elsewhere";
  Shell("ulimit -c unlimited; \"$STUCK\"");
  ExpectEveryFiber("", "core*");
}

TEST_F(GdbTest, ShowsACoreFromGcoreWhereGuardsAreMappings) {
  std::thread([&] {
    FailSystemCall(SYS_madvise, EINVAL);
    Shell("gdb -nx -batch -ex run -ex 'gcore core' \"$STUCK\"");
  }).join();
  ExpectEveryFiber("", "core");
}

#endif

}  // namespace
}  // namespace weft::testing
