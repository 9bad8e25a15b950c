// Uninitialised, aligned memory for reads and writes. By default it starts on a cache line.
//
//   const weft::IoBuffer page(4096, weft::kDirectAlignment);  // For a file opened with O_DIRECT.
//
// malloc puts a large block 16 bytes into a page. On AMD Zen 3 the kernel copies to that offset
// seven times as slowly as to any other.
//
// Threads: one at a time.

#ifndef WEFT_LOOP_IO_BUFFER_H_
#define WEFT_LOOP_IO_BUFFER_H_

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <span>
#include <string_view>

#include "weft/queue/require.h"

namespace weft {

// With O_DIRECT, addresses, sizes and offsets that are multiples of this suit any usual disk.
inline constexpr size_t kDirectAlignment = 4096;

class IoBuffer {
 public:
  explicit IoBuffer(size_t size, size_t alignment = 64) : size_(size), mask_(alignment - 1) {
    WEFT_REQUIRE(std::has_single_bit(alignment), "a buffer's alignment is a power of two");
    if (size > SIZE_MAX - mask_) throw std::bad_array_new_length();
    memory_ = std::make_unique_for_overwrite<char[]>(size + mask_);
  }

  char* data() const {
    return memory_.get() + (-reinterpret_cast<uintptr_t>(memory_.get()) & mask_);
  }
  std::string_view view() const { return {data(), size_}; }
  size_t size() const { return size_; }
  std::span<char> span() const { return {data(), size_}; }

 private:
  std::unique_ptr<char[]> memory_;
  size_t size_;
  size_t mask_;
};

}  // namespace weft

#endif  // WEFT_LOOP_IO_BUFFER_H_
