// malloc and free for one nghttp2 session. It keeps small blocks, which a batch of requests frees
// in greater numbers than malloc's own cache holds.
//
// Threads: one at a time.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP2_BLOCK_CACHE_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP2_BLOCK_CACHE_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace weft::http::internal {

class BlockCache {
 public:
  BlockCache() = default;
  BlockCache(const BlockCache&) = delete;
  ~BlockCache() { Flush(); }

  void* Allocate(size_t size) {
    size = (size + kStep - 1) / kStep * kStep;
    Block* block = size / kStep < spare_.size() ? spare_[size / kStep] : nullptr;
    if (block != nullptr) {
      spare_[size / kStep] = block->next;
      spare_bytes_ -= sizeof(Block) + size;
    } else if (block = static_cast<Block*>(std::malloc(sizeof(Block) + size)); block == nullptr) {
      return nullptr;
    }
    block->size = size;
    return block + 1;
  }

  void Free(void* memory) {
    if (memory == nullptr) return;
    Block* const block = static_cast<Block*>(memory) - 1;
    if (block->size / kStep >= spare_.size() || spare_bytes_ > kMaxSpareBytes)
      return std::free(block);
    spare_bytes_ += sizeof(Block) + block->size;
    block->next = std::exchange(spare_[block->size / kStep], block);
  }

  void* Reallocate(void* memory, size_t size) {
    void* const moved = Allocate(size);
    if (moved == nullptr || memory == nullptr) return moved;
    std::memcpy(moved, memory, std::min(size, (static_cast<Block*>(memory) - 1)->size));
    Free(memory);
    return moved;
  }

  // Frees those that it keeps.
  void Flush() {
    for (Block*& first : spare_) {
      while (first != nullptr) std::free(std::exchange(first, first->next));
    }
    spare_bytes_ = 0;
  }

 private:
  static constexpr size_t kStep = 32;
  static constexpr size_t kMaxSpareBytes = size_t{64} << 10;

  // Comes before the caller's memory, and keeps that aligned.
  struct Block {
    size_t size;
    Block* next;
  };

  std::array<Block*, 17> spare_{};
  size_t spare_bytes_ = 0;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP2_BLOCK_CACHE_H_
