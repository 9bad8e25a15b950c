// Collects everything that a reader gives in one string.

#ifndef WEFT_LOOP_SUPPORT_READ_TO_END_H_
#define WEFT_LOOP_SUPPORT_READ_TO_END_H_

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>

namespace weft::support {

// Calls `read(span)`, which gives a size or an error, and returns its last result: the error, 0 at
// the end, or more than 0 if `all` has passed `max_size`. `all` must be empty. This reserves
// `room` bytes in it, and grows it beyond that only as data arrives.
template <typename Read>
auto ReadToEnd(std::string& all, size_t room, size_t max_size, Read read) {
  constexpr size_t kMaxRead = size_t{1} << 20;  // So that `read` can soon notice a cancellation.
  all.reserve(room);
  for (size_t size = 0;;) {
    if (size == all.size()) {
      all.resize(size + (size < room ? std::min(room - size, kMaxRead)
                                     : std::clamp<size_t>(size, 1024, 65536)));
    }
    auto more = read(std::span(all).subspan(size));
    if (more.ok()) size += *more;
    if (more.ok() && *more > 0 && size <= max_size) continue;
    all.resize(size);
    return more;
  }
}

}  // namespace weft::support

#endif  // WEFT_LOOP_SUPPORT_READ_TO_END_H_
