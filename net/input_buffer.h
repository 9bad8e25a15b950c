// What has been read from a stream and not yet used. Its memory grows with the traffic, and goes
// back when a read has waited for a second. BufferedStream, TLS and HTTP are built on it.
//
// Threads: one fiber at a time, except that others of its loop may consume during a Fill.
// Lifetime: views last until the next call that is not const or Consume.

#ifndef WEFT_NET_INPUT_BUFFER_H_
#define WEFT_NET_INPUT_BUFFER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "weft/coro/stream.h"

namespace weft::net {

class InputBuffer {
 public:
  // Reads that fill the buffer double it, up to `bulk` bytes. Unused input can make it larger.
  explicit InputBuffer(uint32_t bulk = 64 << 10, std::string_view unread = {});
  InputBuffer(const InputBuffer&) = delete;
  InputBuffer& operator=(const InputBuffer&) = delete;
  ~InputBuffer() { Resize(0, {}); }

  std::string_view bytes() const { return {data_ + begin_, end_ - begin_}; }
  void Consume(size_t size) { begin_ += size; }

  // Adds what one read gives, and returns that read's result. Cancelling loses nothing.
  absl::StatusOr<size_t> Fill(Stream& from);

  // Fill in two steps, for a read of the caller's own.
  std::span<char> Room();
  absl::StatusOr<size_t> Commit(absl::StatusOr<size_t> read) {
    if (read.ok()) end_ += *read;
    return read;
  }

  // Frees what bytes() does not need.
  void Shrink();

 private:
  // To at least that.
  void Resize(size_t capacity, std::string_view keep);

  char* data_ = nullptr;
  size_t capacity_ = 0;
  size_t begin_ = 0;
  size_t end_ = 0;
  uint32_t bulk_;
  uint32_t sparse_reads_ = 0;  // In a row, that used little of a large buffer.
};

}  // namespace weft::net

#endif  // WEFT_NET_INPUT_BUFFER_H_
