// Uninitialised memory for large reads, which starts on a cache line.
//
// malloc puts a large block 16 bytes into a page. On AMD Zen 3 the kernel copies to that offset
// seven times as slowly as to any other.
//
// Threads: one at a time.

#ifndef WEFT_LOOP_IO_BUFFER_H_
#define WEFT_LOOP_IO_BUFFER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace weft {

class IoBuffer {
 public:
  explicit IoBuffer(size_t size)
      : memory_(std::make_unique_for_overwrite<char[]>(size + kLine - 1)), size_(size) {}

  char* data() const { return memory_.get() + -reinterpret_cast<uintptr_t>(memory_.get()) % kLine; }
  size_t size() const { return size_; }
  std::span<char> span() const { return {data(), size_}; }

 private:
  static constexpr size_t kLine = 64;

  std::unique_ptr<char[]> memory_;
  size_t size_;
};

}  // namespace weft

#endif  // WEFT_LOOP_IO_BUFFER_H_
