// Libraries that Weft itself does not use.

#include <uv.h>

#include "absl/container/btree_set.h"
#include "absl/random/random.h"
#include "absl/status/status_matchers.h"
#include "gtest/gtest.h"

TEST(Libraries, AnyPartOfAbseilLinks) {
  absl::BitGen random;
  EXPECT_EQ(absl::btree_set<int>({absl::Uniform(random, 1, 2), 1}).size(), 1U);
  EXPECT_THAT(absl::NotFoundError(""), absl_testing::StatusIs(absl::StatusCode::kNotFound));
}

TEST(Libraries, SoDoesOneThatTheProjectAdded) { EXPECT_EQ(uv_version(), UV_VERSION_HEX + 0U); }
