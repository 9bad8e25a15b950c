#include "weft/net/http/internal/http2/byte_queue.h"

#include <new>

namespace weft::http::internal {

void ByteQueue::AppendInBlocks(std::string_view bytes) {
  constexpr size_t kLeastBlock = 1024 - sizeof(Block);
  constexpr size_t kUsualBlock = size_t{16} << 10;
  constexpr size_t kLargestBlock = size_t{64} << 10;
  while (!bytes.empty()) {
    if (last_ == &first_ || last_->end == last_->capacity) {
      // Blocks grow with the queue, so that a run of small writes needs few.
      const size_t wanted = std::max(bytes.size(), std::min(2 * size_, kUsualBlock));
      const size_t capacity = std::clamp(wanted, kLeastBlock, kLargestBlock);
      last_->next = new (::operator new(sizeof(Block) + capacity)) Block{.capacity = capacity};
      last_ = last_->next;
    }
    const size_t size = bytes.copy(DataOf(*last_) + last_->end, last_->capacity - last_->end);
    last_->end += size;
    size_ += size;
    bytes.remove_prefix(size);
  }
}

void ByteQueue::DropOldest() {
  Block* const oldest = first_.next;
  first_.next = oldest->next;
  if (last_ == oldest) last_ = &first_;
  ::operator delete(oldest);
}

}  // namespace weft::http::internal
