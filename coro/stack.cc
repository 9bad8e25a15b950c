#include "weft/coro/stack.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <fstream>
#include <new>

#include "absl/base/config.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/status.h"

#ifdef ABSL_HAVE_ADDRESS_SANITIZER
#include <sanitizer/lsan_interface.h>
#endif

namespace weft {
namespace {

// Newer than some C libraries' headers.
constexpr int kMadvisePopulateRead = 22;
constexpr int kMadviseGuardInstall = 102;
constexpr size_t kMaxWarm = 1024;
constexpr size_t kSlabBytes = size_t{32} << 20;
// Address space that stacks leave for malloc. Without it, no handler that has a stack could run.
constexpr size_t kHeadroom = size_t{32} << 20;

// Mappings are a limit on the whole process, so pools share this count.
constinit std::atomic<size_t> protected_guards = 0;

// An eighth of the mappings are left for malloc, threads and libraries.
size_t MaxProtectedGuards() {
  static const size_t limit = [] {
    size_t mappings = 65530;
    std::ifstream("/proc/sys/vm/max_map_count") >> mappings;
    return (mappings - mappings / 8) / 2;
  }();
  return limit;
}

// LSan must scan parked stacks, but not the guards between them.
void SetScanned([[maybe_unused]] Stack stack, [[maybe_unused]] bool scanned) {
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
  (scanned ? __lsan_register_root_region : __lsan_unregister_root_region)(stack.memory.data(),
                                                                          stack.memory.size());
#endif
}

}  // namespace

// One mapping that holds up to 64 stacks, each above its guard. Masks have a bit for each.
struct StackSlab : ListNode<> {
  static absl::StatusOr<StackSlab*> Map(size_t stack_size, size_t headroom) {
    // An odd number of pages. With a round one, all the stacks' tops would share a few sets of the
    // TLB.
    const size_t stride = (stack_size + kStackGuardSize) | getpagesize();
    const size_t count = std::clamp<size_t>(kSlabBytes / stride, 1, 64);
    const size_t bytes = count * stride + getpagesize();
    void* const memory = mmap(nullptr, bytes + headroom, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED) {
      return FromDependency(absl::ErrnoToStatus(
          errno,
          "mapping fiber stacks (see ulimit -v, vm.max_map_count and vm.overcommit_memory)"));
    }
    if (headroom > 0) munmap(memory, headroom);
    char* const base = static_cast<char*>(memory) + headroom;
    madvise(base, bytes, MADV_NOHUGEPAGE);
    auto* const slab = new (std::nothrow)
        StackSlab{.base = base, .stack_size = stack_size, .stride = stride, .count = count};
    if (slab != nullptr) return slab;
    munmap(base, bytes);
    return OutOfMemory();
  }

  ~StackSlab() {
    munmap(base, count * stride + getpagesize());
    protected_guards -= mprotected;
  }

  bool full() const { return static_cast<size_t>(std::popcount(used)) == count; }

  absl::StatusOr<Stack> Take() {
    const size_t index = std::countr_one(used);
    char* const guard = base + index * stride;
    if (index == guarded) {
      if (absl::Status status = InstallGuard(guard); !status.ok()) return status;
      ++guarded;
    }
    used |= uint64_t{1} << index;
    return At(index);
  }

  Stack At(size_t index) { return {{base + index * stride + kStackGuardSize, stack_size}, this}; }
  // The page after the stacks has room for these, so releasing one never allocates.
  void* WarmRecord(size_t index) const {
    return base + count * stride + index * sizeof(StackPool::Warm);
  }
  size_t IndexOf(const Stack& stack) const { return (stack.memory.data() - base) / stride; }
  void Put(Stack stack) { used &= ~(uint64_t{1} << IndexOf(stack)); }

  absl::Status InstallGuard(char* guard) {
    if (madvise(guard, kStackGuardSize, kMadviseGuardInstall) == 0) {
      // qemu-user accepts any advice and ignores it. A real guard cannot be paged in.
      if (!advice_works) advice_works = madvise(guard, 1, kMadvisePopulateRead) != 0;
      if (advice_works) return absl::OkStatus();
    }
    if (++protected_guards <= MaxProtectedGuards() &&
        mprotect(guard, kStackGuardSize, PROT_NONE) == 0) {
      ++mprotected;
      return absl::OkStatus();
    }
    return FromDependency(absl::ResourceExhaustedError(
        absl::StrCat("no mappings are left for a fiber's stack guard, after ", --protected_guards,
                     " stacks: raise the vm.max_map_count sysctl, or use Linux 6.13 or later")));
  }

  char* base;
  size_t stack_size;
  size_t stride;
  size_t count;
  uint64_t used = 0;
  size_t guarded = 0;  // Guards go in on first use, from the bottom, and stay.
  size_t mprotected = 0;
  bool advice_works = false;
};

void ReleasePagesBelow(const Stack& stack, const void* stack_pointer) {
  const size_t page = getpagesize();
  const size_t unused = static_cast<const char*>(stack_pointer) - stack.memory.data();
  madvise(stack.memory.data(), unused / page * page, MADV_DONTNEED);
}

size_t StackPool::RoundUp(size_t size) {
  const size_t page = getpagesize();
  return (std::max(size, kMinStackSize) + page - 1) / page * page;
}

StackPool::StackPool() = default;

StackPool::~StackPool() {
  for (auto& [size, size_class] : classes_) {
    while (Warm* warm = size_class.warm.front()) ReturnToSlab(TakeWarm(*warm));
  }
  WEFT_REQUIRE(slabs_ == 0, "a stack pool must outlive its stacks");
}

absl::StatusOr<Stack> StackPool::Acquire(size_t size) {
  if (size > kMaxStackSize) {
    return InvalidInput(absl::StrCat("a stack of ", size, " bytes is over 1 GiB"));
  }
  try {
    absl::StatusOr<Stack> stack = Take(RoundUp(size));
    if (stack.ok() || ready() == 0) return stack;
    Trim();  // Those of other sizes hold address space and mappings.
    return Take(RoundUp(size));
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  }
}

absl::StatusOr<Stack> StackPool::Take(size_t size) {
  const std::lock_guard lock(mutex_);
  SizeClass& size_class = classes_[size];
  if (Warm* const warm = size_class.warm.back()) {
    const Stack stack = TakeWarm(*warm);
    SetScanned(stack, true);
    return stack;
  }

  if (size_class.with_room.empty()) {
    const absl::StatusOr<StackSlab*> slab = StackSlab::Map(size, slabs_ > 0 ? kHeadroom : 0);
    if (!slab.ok()) return slab.status();
    size_class.with_room.PushFront(**slab);
    ++slabs_;
  }
  StackSlab& slab = *size_class.with_room.front();
  absl::StatusOr<Stack> stack = slab.Take();
  if (stack.ok()) SetScanned(*stack, true);
  if (slab.full() || slab.used == 0) slab.Unlink();
  if (slab.full()) full_.PushBack(slab);
  if (slab.used == 0) {
    delete &slab;
    --slabs_;
  }
  return stack;
}

Stack StackPool::TakeWarm(Warm& warm) {
  warm.Unlink();
  --warm_;
  return warm.slab->At(warm.index);
}

size_t StackPool::AcquireReady(size_t size, std::span<Stack> into) {
  const std::lock_guard lock(mutex_);
  const auto found = classes_.find(size);
  size_t count = 0;
  while (count < into.size() && found != classes_.end() && !found->second.warm.empty())
    SetScanned(into[count++] = TakeWarm(*found->second.warm.back()), true);
  std::ranges::reverse(into.first(count));  // The warmest is taken first.
  return count;
}

void StackPool::Release(std::span<const Stack> stacks) {
  if (stacks.empty()) return;
  for (const Stack& stack : stacks) SetScanned(stack, false);
  std::unique_lock lock(mutex_);
  // Where guards cost mappings, other pools may need those.
  const size_t most =
      keeps_all_ && (protected_guards == 0 || protected_guards < MaxProtectedGuards() / 2)
          ? SIZE_MAX
          : kMaxWarm;
  for (; !stacks.empty() && warm_ < most; stacks = stacks.subspan(1), ++warm_) {
    StackSlab& slab = *stacks[0].slab;
    const size_t index = slab.IndexOf(stacks[0]);
    Warm& warm = *new (slab.WarmRecord(index)) Warm;
    warm.slab = &slab;
    warm.index = index;
    warm.since = epoch_;
    classes_[stacks[0].memory.size()].warm.PushBack(warm);
  }
  lock.unlock();
  for (const Stack& stack : stacks) Discard(stack);
}

void StackPool::KeepAllReady() {
  const std::lock_guard lock(mutex_);
  keeps_all_ = true;
}

void StackPool::Trim() {
  // Bounded, as others may be releasing more.
  for (size_t rounds = ready(); rounds > 0 && DiscardSome(0); --rounds) {
  }
}

bool StackPool::TrimUnused(int64_t now_nanos) {
  std::unique_lock lock(mutex_);
  if (now_nanos - epoch_start_ >= 900'000'000) {
    epoch_start_ = now_nanos;
    ++epoch_;
  }
  lock.unlock();
  return DiscardSome(2);
}

// Of those that have been ready for `age` epochs. Returns whether there may be more.
bool StackPool::DiscardSome(uint32_t age) {
  std::array<Stack, 32> unused;
  size_t count = 0;
  std::unique_lock lock(mutex_);
  for (auto& [size, size_class] : classes_) {
    while (count < unused.size() && !size_class.warm.empty() &&
           epoch_ - size_class.warm.front()->since >= age)
      unused[count++] = TakeWarm(*size_class.warm.front());
  }
  lock.unlock();
  for (const Stack stack : std::span(unused).first(count)) Discard(stack);
  return count == unused.size();
}

size_t StackPool::ready() const {
  const std::lock_guard lock(mutex_);
  return warm_;
}

void StackPool::Discard(Stack stack) {
  madvise(stack.memory.data(), stack.memory.size(), MADV_DONTNEED);
  const std::lock_guard lock(mutex_);
  ReturnToSlab(stack);
}

void StackPool::ReturnToSlab(Stack stack) {
  StackSlab& slab = *stack.slab;
  if (slab.full()) slab.Unlink();
  slab.Put(stack);
  if (slab.used == 0) {  // Only unmapping gives the page tables back.
    slab.Unlink();
    delete &slab;
    --slabs_;
  } else if (!slab.linked()) {
    classes_[stack.memory.size()].with_room.PushBack(slab);
  }
}

bool StackCache::Refill() {
  count_ = pool_.AcquireReady(size_, std::span(stacks_).first(refill_));
  refill_ = std::min(2 * refill_, kBatch);
  return count_ > 0;
}

void StackCache::Spill() {
  pool_.Release(std::span(stacks_).first(kBatch));
  std::ranges::copy(std::span(stacks_).last(kBatch), stacks_.begin());
  count_ = kBatch;
}

}  // namespace weft
