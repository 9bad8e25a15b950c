// Owns a kernel file descriptor, and closes it on destruction.
//
// Threads: one at a time.

#ifndef WEFT_LOOP_UNIQUE_FD_H_
#define WEFT_LOOP_UNIQUE_FD_H_

#include <unistd.h>

#include <utility>

namespace weft {

class UniqueFd {
 public:
  UniqueFd() = default;
  // A negative `fd` makes an empty one.
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(other.Release()) {}
  UniqueFd& operator=(UniqueFd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~UniqueFd() {
    if (fd_ >= 0) close(fd_);
  }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  [[nodiscard]] int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

}  // namespace weft

#endif  // WEFT_LOOP_UNIQUE_FD_H_
