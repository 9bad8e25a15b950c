// malloc and free for nghttp2's sessions. A batch of requests frees more small blocks than malloc's
// own cache holds, so the busy sessions of one loop keep them in a cache of their own.
//
// Threads: a BlockCache is for one loop, and a SessionMemory for one thread at a time.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP2_BLOCK_CACHE_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP2_BLOCK_CACHE_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

namespace weft::http::internal {

class BlockCache {
 public:
  static constexpr size_t kStep = 32;  // Every size is a multiple of this.

  // Comes before the caller's memory, and keeps that aligned.
  struct Block {
    size_t size;
    Block* next;
  };

  BlockCache() = default;
  BlockCache(const BlockCache&) = delete;
  ~BlockCache() {
    for (Block*& first : spare_) {
      while (first != nullptr) std::free(std::exchange(first, first->next));
    }
  }

  // Null if it has none of that size.
  Block* Take(size_t size) {
    Block* const block = size / kStep < spare_.size() ? spare_[size / kStep] : nullptr;
    if (block == nullptr) return nullptr;
    spare_[size / kStep] = block->next;
    // A batch of requests takes many blocks of one size, so the next is needed soon.
    __builtin_prefetch(block->next, /*for writing*/ 1);
    spare_bytes_ -= sizeof(Block) + size;
    return block;
  }

  // Returns whether it has kept the block.
  bool Keep(Block& block) {
    if (block.size / kStep >= spare_.size() || spare_bytes_ > kMaxSpareBytes) return false;
    spare_bytes_ += sizeof(Block) + block.size;
    block.next = std::exchange(spare_[block.size / kStep], &block);
    return true;
  }

 private:
  static constexpr size_t kMaxSpareBytes = size_t{512} << 10;

  std::array<Block*, 17> spare_{};
  size_t spare_bytes_ = 0;
};

class SessionMemory {
 public:
  void* Allocate(size_t size) {
    size = (size + BlockCache::kStep - 1) / BlockCache::kStep * BlockCache::kStep;
    Block* block = cache != nullptr ? cache->Take(size) : nullptr;
    if (block == nullptr) block = static_cast<Block*>(std::malloc(sizeof(Block) + size));
    if (block == nullptr) return nullptr;
    block->size = size;
    return block + 1;
  }

  void Free(void* memory) {
    if (memory == nullptr) return;
    Block* const block = static_cast<Block*>(memory) - 1;
    if (cache == nullptr || !cache->Keep(*block)) std::free(block);
  }

  void* Reallocate(void* memory, size_t size) {
    void* const moved = Allocate(size);
    if (moved == nullptr || memory == nullptr) return moved;
    std::memcpy(moved, memory, std::min(size, (static_cast<Block*>(memory) - 1)->size));
    Free(memory);
    return moved;
  }

  std::shared_ptr<BlockCache> cache;  // Null while the session is not on a loop.

 private:
  using Block = BlockCache::Block;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP2_BLOCK_CACHE_H_
