#include "weft/net/input_buffer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <new>
#include <utility>

#include "weft/coro/idle.h"
#include "weft/coro/status.h"
#include "weft/net/internal/slabs.h"

namespace weft::net {
namespace {

constexpr size_t kFirstSize = 4096;
// So that a heartbeat does not keep what one long message took.
constexpr uint32_t kMaxSparseReads = 8;

constexpr std::align_val_t kAlignment{64};  // See "weft/loop/io_buffer.h".

// Null for a size that the heap should give.
internal::Slabs* SlabsFor(size_t size) {
  constexpr size_t kClasses = 6;
  static const auto all = [] {
    std::array<internal::Slabs*, kClasses> made;
    for (size_t i = 0; i < kClasses; ++i)
      made[i] = new internal::Slabs(kFirstSize << i, 64, i == 0);
    return made;
  }();
  const size_t index = std::countr_zero(size / kFirstSize);
  return std::has_single_bit(size) && index < kClasses ? all[index] : nullptr;
}

}  // namespace

InputBuffer::InputBuffer(uint32_t bulk, std::string_view unread) : bulk_(bulk) {
  if (!unread.empty()) Resize(unread.size(), unread);
}

void InputBuffer::Resize(size_t capacity, std::string_view keep) {
  if (capacity >= kFirstSize) capacity = std::bit_ceil(capacity);
  void* resized = nullptr;
  if (capacity > 0) {
    internal::Slabs* const slabs = SlabsFor(capacity);
    resized = slabs != nullptr ? slabs->Allocate() : ::operator new(capacity, kAlignment);
    if (resized == nullptr) throw std::bad_alloc();
    std::ranges::copy(keep, static_cast<char*>(resized));
  }
  if (data_ != nullptr) {
    internal::Slabs* const slabs = SlabsFor(capacity_);
    slabs != nullptr ? slabs->Free(data_) : ::operator delete(data_, kAlignment);
  }
  data_ = static_cast<char*>(resized);
  capacity_ = capacity;
  begin_ = sparse_reads_ = 0;
  end_ = keep.size();
}

void InputBuffer::Shrink() {
  if (bytes().size() < capacity_ / 2) Resize(bytes().size(), bytes());
}

std::span<char> InputBuffer::Room() {
  sparse_reads_ = capacity_ > bulk_ && end_ < capacity_ / 16 ? sparse_reads_ + 1 : 0;
  if (end_ == capacity_ && (capacity_ < bulk_ || bytes().size() > capacity_ / 2)) {
    Resize(std::max(kFirstSize, 2 * capacity_), bytes());
  } else if (sparse_reads_ >= kMaxSparseReads) {
    Resize(std::max(kFirstSize, 2 * bytes().size()), bytes());
  } else if (begin_ > 0) {
    std::ranges::copy(bytes(), data_);
    end_ -= std::exchange(begin_, 0);
  }
  return {data_ + end_, capacity_ - end_};
}

absl::StatusOr<size_t> InputBuffer::Fill(Stream& from) {
  {
    const IdleTimeout idle;
    absl::StatusOr<size_t> size = Commit(from.Read(Room()));
    if (size.ok()) return size;
    Shrink();  // A layer above may have gone idle first.
    if (!idle.Caused(size.status())) return size;
  }
  WEFT_RETURN_IF_ERROR(from.WaitForInput());
  return Commit(from.Read(Room()));
}

}  // namespace weft::net
