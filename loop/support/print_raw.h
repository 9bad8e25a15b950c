// Writes to standard error without a lock or an allocation, so a signal handler may call it.

#ifndef WEFT_LOOP_SUPPORT_PRINT_RAW_H_
#define WEFT_LOOP_SUPPORT_PRINT_RAW_H_

#include <poll.h>
#include <unistd.h>

#include <string_view>
#include <tuple>

namespace weft::support {

inline void PrintRaw(std::string_view text) {
  // A reader that is gone would raise SIGPIPE, and one that is behind would block the caller.
  pollfd out{.fd = STDERR_FILENO, .events = POLLOUT};
  if (poll(&out, 1, 100) != 1 || out.revents != POLLOUT) return;
  std::ignore = write(STDERR_FILENO, text.data(), text.size());
}

}  // namespace weft::support

#endif  // WEFT_LOOP_SUPPORT_PRINT_RAW_H_
