// The bytes that wait on one half of an HTTP/2 stream. They are kept in blocks, each freed once it
// has been taken, so that the queue's memory stays close to its size.
//
// Threads: one at a time.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP2_BYTE_QUEUE_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP2_BYTE_QUEUE_H_

#include <algorithm>
#include <cstddef>
#include <string_view>

namespace weft::http::internal {

class ByteQueue {
 public:
  ByteQueue() {}  // NOLINT(modernize-use-equals-default): that would clear `inline_`.
  ByteQueue(const ByteQueue&) = delete;
  ~ByteQueue() { Clear(); }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  void Append(std::string_view bytes) {
    if (first_.next == nullptr && bytes.size() <= first_.capacity - first_.end) {
      std::ranges::copy(bytes, inline_ + first_.end);
      first_.end += bytes.size();
      size_ += bytes.size();
      return;
    }
    AppendInBlocks(bytes);
  }

  // Removes up to `most` bytes, which it gives to `sink` in pieces, and returns how many.
  template <typename Sink>
  size_t Take(size_t most, Sink sink) {
    const size_t taken = std::min(most, size_);
    for (size_t left = taken; left > 0;) {
      Block& block = first_.begin < first_.end ? first_ : *first_.next;
      const size_t size = std::min(left, block.end - block.begin);
      sink(std::string_view(DataOf(block) + block.begin, size));
      block.begin += size;
      size_ -= size;
      left -= size;
      if (&block != &first_ && block.begin == block.end) DropOldest();
    }
    if (size_ == 0) Clear();
    return taken;
  }

  void Clear() {
    while (first_.next != nullptr) DropOldest();
    first_.begin = 0;
    first_.end = 0;
    size_ = 0;
  }

 private:
  static constexpr size_t kInline = 256;

  // On the heap, a block's bytes follow it.
  struct Block {
    Block* next = nullptr;
    size_t capacity = kInline;
    size_t begin = 0;
    size_t end = 0;
  };

  char* DataOf(Block& block) {
    return &block == &first_ ? inline_ : reinterpret_cast<char*>(&block + 1);
  }
  void AppendInBlocks(std::string_view bytes);
  // Frees the oldest of the blocks on the heap.
  void DropOldest();

  size_t size_ = 0;
  Block first_;
  Block* last_ = &first_;
  char inline_[kInline];
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP2_BYTE_QUEUE_H_
