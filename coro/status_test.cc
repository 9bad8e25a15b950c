#include "weft/coro/status.h"

#include <cerrno>
#include <memory>
#include <stdexcept>

#include "gtest/gtest.h"

namespace weft {
namespace {

TEST(StatusTest, NamesTheCallAndKeepsTheErrno) {
  const absl::Status status = ErrnoStatus(ENOENT, "open", "a\nb");
  EXPECT_TRUE(absl::IsNotFound(status));
  EXPECT_EQ(status.message(), "open a\\nb: No such file or directory");
  EXPECT_EQ(ErrnoOf(status), ENOENT);
  EXPECT_TRUE(ErrnoStatus(0, "open").ok());
  EXPECT_EQ(ErrnoOf(absl::InternalError("")), 0);
}

TEST(StatusTest, CancellationsAndTheirErrnosMapBothWays) {
  EXPECT_EQ(ErrnoOf(absl::CancelledError()), ECANCELED);
  EXPECT_EQ(ErrnoOf(absl::DeadlineExceededError("")), ETIMEDOUT);
  EXPECT_TRUE(IsCancellation(ErrnoStatus(ECANCELED, "read")));
  EXPECT_TRUE(IsCancellation(ErrnoStatus(ETIMEDOUT, "read")));
  EXPECT_FALSE(IsCancellation(ErrnoStatus(EPIPE, "write")));
}

TEST(StatusTest, AnExceptionBecomesAnError) {
  EXPECT_EQ(CatchExceptions([]() -> absl::Status { throw std::range_error("far"); }),
            FromDependency(absl::InternalError("exception: far")));
  EXPECT_TRUE(absl::IsInternal(CatchExceptions([]() -> absl::Status { throw 1; })));
}

TEST(StatusTest, TheMacrosReturnTheFirstErrorAndMoveValues) {
  auto unwrap = [](const absl::Status& first,
                   absl::StatusOr<std::unique_ptr<int>> second) -> absl::StatusOr<int> {
    WEFT_RETURN_IF_ERROR(first);
    WEFT_ASSIGN_OR_RETURN(const std::unique_ptr<int> value, std::move(second));
    return *value;
  };
  EXPECT_EQ(*unwrap({}, std::make_unique<int>(7)), 7);
  EXPECT_TRUE(absl::IsAborted(unwrap(absl::AbortedError(""), absl::NotFoundError("")).status()));
  EXPECT_TRUE(absl::IsNotFound(unwrap({}, absl::NotFoundError("")).status()));
}

TEST(StatusTest, ContextKeepsTheMarkAndTheErrno) {
  const absl::Status error = Annotate(ErrnoStatus(ENOENT, "open", "/a"), "loading");
  EXPECT_EQ(error.message(), "loading: open /a: No such file or directory");
  EXPECT_TRUE(absl::IsNotFound(error));
  EXPECT_TRUE(IsFromDependency(error));
  EXPECT_EQ(ErrnoOf(error), ENOENT);
  EXPECT_TRUE(Repeats(error, ErrnoStatus(ENOENT, "open", "/a")));
  EXPECT_TRUE(IsSameError(error, ErrnoStatus(ENOENT, "open", "/a")));
  EXPECT_FALSE(IsSameError(absl::NotFoundError(error.message()), error));
  EXPECT_FALSE(IsSameError(absl::NotFoundError("11"), absl::NotFoundError("1")));
  EXPECT_FALSE(Repeats(error, ErrnoStatus(ENOENT, "open", "/b")));

  EXPECT_FALSE(IsFromDependency(Annotate(absl::NotFoundError("mine"), "loading")));
  EXPECT_TRUE(FromDependency(Annotate(absl::OkStatus(), "loading")).ok());
}

}  // namespace
}  // namespace weft
