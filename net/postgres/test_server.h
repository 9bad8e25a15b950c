// A PostgreSQL server for one test program, in a directory of its own and on no network.

#ifndef WEFT_NET_POSTGRES_TEST_SERVER_H_
#define WEFT_NET_POSTGRES_TEST_SERVER_H_

#include <string>

#include "weft/loop/testing/process_state.h"

namespace weft::postgres {

class TestServer {
 public:
  // Whether PostgreSQL's programs are on PATH, as in the pinned environment.
  static bool Available();

  TestServer();
  ~TestServer();

  // A connection string. Only a user named "guarded" needs a password.
  std::string where() const;
  // The path of its Unix socket.
  std::string socket() const { return directory_ / ".s.PGSQL.5432"; }
  // All that it has logged.
  std::string Log() const { return directory_.Read("log"); }
  // Closes every connection, and takes new ones again.
  void Restart() const;

 private:
  void Control(const std::string& arguments) const;

  // A Unix socket's path must be short.
  const testing::TempDirectory directory_{"/tmp"};
};

}  // namespace weft::postgres

#endif  // WEFT_NET_POSTGRES_TEST_SERVER_H_
