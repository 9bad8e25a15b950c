#include "weft/net/internal/slabs.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <new>

#include "absl/base/config.h"
#include "absl/base/no_destructor.h"
#include "weft/loop/io_buffer.h"

namespace weft::net::internal {
namespace {

#ifdef ABSL_HAVE_ADDRESS_SANITIZER
constexpr size_t kMaxCount = 1;  // So that ASan sees each block.
#else
constexpr size_t kMaxCount = 64;
#endif

class SmallBlockResource final : public std::pmr::memory_resource {
  Slabs* For(size_t size, size_t alignment) {
    return size > 256 || alignment > 16 ? nullptr : size > 112 ? &larger_ : &smaller_;
  }

  void* do_allocate(size_t size, size_t alignment) override {
    Slabs* const slabs = For(size, alignment);
    void* const block =
        slabs ? slabs->Allocate() : std::pmr::new_delete_resource()->allocate(size, alignment);
    return block != nullptr ? block : throw std::bad_alloc();
  }
  void do_deallocate(void* block, size_t size, size_t alignment) override {
    Slabs* const slabs = For(size, alignment);
    slabs ? slabs->Free(block)
          : std::pmr::new_delete_resource()->deallocate(block, size, alignment);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  Slabs smaller_{112, 16, true};
  Slabs larger_{256, 16, true};
};

}  // namespace

std::pmr::memory_resource* SmallBlocks(size_t loop) {
  static absl::NoDestructor<std::array<SmallBlockResource, 16>> resources;
  return &(*resources)[loop % resources->size()];
}

struct Slabs::Slab : ListNode<> {
  explicit Slab(size_t size) : memory(size) {}

  const IoBuffer memory;
  uint64_t used = 0;  // A bit for each block.
};

Slabs::Slabs(size_t size, size_t alignment, bool keeps_one)
    : header_(alignment),
      stride_(alignment + size),
      count_(std::min(std::max<size_t>((size_t{128} << 10) / size, 8), kMaxCount)),
      keeps_one_(keeps_one && kMaxCount > 1) {}

Slabs::~Slabs() { delete with_room_.PopFront(); }

void* Slabs::Allocate() {
  const std::lock_guard lock(mutex_);
  try {
    if (with_room_.empty()) with_room_.PushFront(*new Slab(count_ * stride_));
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
  Slab* const slab = with_room_.front();
  const size_t index = std::countr_one(slab->used);
  slab->used |= uint64_t{1} << index;
  if (static_cast<size_t>(std::popcount(slab->used)) == count_) slab->Unlink();
  char* const block = slab->memory.data() + index * stride_ + header_;
  reinterpret_cast<Slab**>(block)[-1] = slab;
  return block;
}

void Slabs::Free(void* block) {
  Slab& slab = *static_cast<Slab**>(block)[-1];
  const std::lock_guard lock(mutex_);
  slab.used &= ~(uint64_t{1} << (static_cast<char*>(block) - slab.memory.data()) / stride_);
  if (!slab.linked()) with_room_.PushBack(slab);
  if (keeps_one_ && with_room_.front() == with_room_.back()) return;
  Slab* const empty = slab.used == 0 ? &slab : with_room_.front();  // That one may have been kept.
  if (empty->used != 0) return;
  empty->Unlink();
  delete empty;
}

}  // namespace weft::net::internal
