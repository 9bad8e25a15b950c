#include "weft/net/postgres/test_server.h"

#include <unistd.h>

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"

namespace weft::postgres {
namespace {

// PostgreSQL refuses to be root, so root gives it a namespace in which it is not.
bool Run(const std::string& command) {
  const std::string line = (geteuid() == 0 ? "unshare --user --map-user=1 " : "") + command;
  return std::system(line.c_str()) == 0;  // NOLINT(bugprone-command-processor)
}

}  // namespace

bool TestServer::Available() { return Run("pg_ctl --version >/dev/null 2>&1"); }

TestServer::TestServer() {
  EXPECT_TRUE(Run(absl::StrCat("initdb --no-sync -A trust -U weft -E UTF8 --no-locale -D ",
                               directory_ / "data", " >/dev/null")));
  directory_.Write("data/pg_hba.conf", "local all guarded scram-sha-256\nlocal all all trust\n");
  Control("start");
}

TestServer::~TestServer() { Control("stop -m immediate"); }

void TestServer::Control(const std::string& arguments) const {
  EXPECT_TRUE(
      Run(absl::StrCat("pg_ctl -s -w -D ", directory_ / "data", " -l ", directory_ / "log",
                       " -o '-F -c listen_addresses= -k ", directory_.path(), "' ", arguments)))
      << directory_.Read("log");
}

std::string TestServer::where() const {
  return absl::StrCat("host=", directory_.path(), " user=weft dbname=postgres");
}

void TestServer::Restart() const { Control("restart -m fast"); }

}  // namespace weft::postgres
