// A value or an errno. Calls that have no value to return give the errno alone, or 0.
//
// Threads: a plain value.

#ifndef WEFT_LOOP_RESULT_H_
#define WEFT_LOOP_RESULT_H_

#include <cerrno>
#include <cstddef>
#include <utility>

#include "weft/queue/require.h"

namespace weft {

struct Errno {
  int code = errno;  // `Errno{}` is the error of the system call that just failed.
};

template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}  // NOLINT(google-explicit-constructor)
  // A code of 0 is success, with a default value.
  Result(Errno error) : error_(error.code) {}  // NOLINT(google-explicit-constructor)

  bool ok() const { return error_ == 0; }
  int error() const { return error_; }

  const T& operator*() const& { return Check(), value_; }
  T& operator*() & { return Check(), value_; }
  T&& operator*() && { return Check(), std::move(value_); }
  const T* operator->() const { return &**this; }
  T* operator->() { return &**this; }

 private:
  void Check() const { WEFT_REQUIRE(ok(), "a Result that holds an error has no value"); }

  T value_{};
  int error_ = 0;
};

// What an operation produced: usually a count of bytes.
using IoResult = Result<size_t>;

// For the return value of a system call that gives -1 on failure.
inline int ErrorOf(long returned) { return returned < 0 ? errno : 0; }
inline IoResult ResultOf(long returned) {
  return returned < 0 ? IoResult(Errno{}) : IoResult(static_cast<size_t>(returned));
}

}  // namespace weft

#endif  // WEFT_LOOP_RESULT_H_
