// What the tests of //net/postgres share.

#ifndef WEFT_NET_POSTGRES_TESTING_H_
#define WEFT_NET_POSTGRES_TESTING_H_

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/postgres/database.h"
#include "weft/net/postgres/test_server.h"

namespace weft::postgres {

using ::testing::HasSubstr;

class PostgresTest : public testing::FiberTest {
 protected:
  static void SetUpTestSuite() {
    if (TestServer::Available()) server_ = std::make_unique<TestServer>();
  }
  static void TearDownTestSuite() { server_ = nullptr; }

  void Run(absl::FunctionRef<void(Database&)> body, size_t connections = 1) {
    if (server_ == nullptr) GTEST_SKIP() << "PostgreSQL is not on PATH";
    auto main = [&] {
      Database database(server_->where(), connections);
      ASSERT_OK(database.Query("DROP TABLE IF EXISTS t; CREATE TABLE t (n int PRIMARY KEY)"));
      body(database);
    };
    testing::RunInFiber(main, Options());
  }

  static std::string Value(Database& database, std::string_view sql, Parameters parameters = {}) {
    const absl::StatusOr<Rows> rows = database.Query(sql, parameters);
    return rows.ok() ? std::string(rows->first().value_or("NULL")) : rows.status().ToString();
  }

  static inline std::unique_ptr<TestServer> server_;
};

}  // namespace weft::postgres

#endif  // WEFT_NET_POSTGRES_TESTING_H_
