// How a loop is set up.
//
// Threads: plain values.

#ifndef WEFT_LOOP_OPTIONS_H_
#define WEFT_LOOP_OPTIONS_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace weft {

enum class BackendKind : uint8_t {
  // What WEFT_BACKEND names in the environment. Without it: io_uring if it works, else epoll.
  kAuto,
  kIoUring,
  kEpoll,
};

// "auto", "io_uring" and "epoll", in any case. These make BackendKind usable as an Abseil flag.
bool AbslParseFlag(std::string_view text, BackendKind* kind, std::string* error);
std::string AbslUnparseFlag(BackendKind kind);

struct LoopOptions {
  // A back end that is asked for by name is never replaced by another. Instead, io_uring waits for
  // up to two seconds if locked memory is short.
  BackendKind backend = BackendKind::kAuto;
  // io_uring's submission queue. It limits the size of a batch, not the number of operations.
  unsigned ring_entries = 256;
};

}  // namespace weft

#endif  // WEFT_LOOP_OPTIONS_H_
