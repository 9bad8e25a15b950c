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
    const size_t stride = stack_size + kStackGuardSize;
    const size_t count = std::clamp<size_t>(kSlabBytes / stride, 1, 64);
    void* const memory = mmap(nullptr, count * stride + headroom, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED) {
      return absl::ErrnoToStatus(
          errno, "mapping fiber stacks (see ulimit -v, vm.max_map_count and vm.overcommit_memory)");
    }
    if (headroom > 0) munmap(memory, headroom);
    char* const base = static_cast<char*>(memory) + headroom;
    madvise(base, count * stride, MADV_NOHUGEPAGE);
    auto* const slab = new (std::nothrow) StackSlab{.base = base, .stride = stride, .count = count};
    if (slab != nullptr) return slab;
    munmap(base, count * stride);
    return OutOfMemory();
  }

  ~StackSlab() {
    munmap(base, count * stride);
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
    return Stack{{guard + kStackGuardSize, stride - kStackGuardSize}, this};
  }

  void Put(Stack stack) { used &= ~(uint64_t{1} << (stack.memory.data() - base) / stride); }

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
    return absl::ResourceExhaustedError(
        absl::StrCat("no mappings are left for a fiber's stack guard, after ", --protected_guards,
                     " stacks: raise the vm.max_map_count sysctl, or use Linux 6.13 or later"));
  }

  char* base;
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
    for (const Stack& stack : size_class.warm) ReturnToSlab(stack);
  }
  WEFT_REQUIRE(slabs_ == 0, "a stack pool must outlive its stacks");
}

absl::StatusOr<Stack> StackPool::Acquire(size_t size) {
  if (size > kMaxStackSize) {
    return InvalidInput(absl::StrCat("a stack of ", size, " bytes is over 1 GiB"));
  }
  try {
    return Take(RoundUp(size));
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  }
}

absl::StatusOr<Stack> StackPool::Take(size_t size) {
  const std::lock_guard lock(mutex_);
  SizeClass& size_class = classes_[size];
  size_class.warm.reserve(kMaxWarm);  // So that Release never allocates.
  if (!size_class.warm.empty()) {
    const Stack stack = size_class.warm.back();
    size_class.warm.pop_back();
    --warm_;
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
  if (slab.used == 0) {
    delete &slab;
    --slabs_;
  }
  return stack;
}

void StackPool::Release(Stack stack) {
  SetScanned(stack, false);
  std::unique_lock lock(mutex_);
  if (warm_ < kMaxWarm) {
    classes_[stack.memory.size()].warm.push_back({stack, epoch_});
    ++warm_;
    return;
  }
  lock.unlock();
  Discard(stack);
}

void StackPool::Trim() {
  std::vector<Stack> idle;
  std::unique_lock lock(mutex_);
  for (auto& [size, size_class] : classes_) {
    idle.insert(idle.end(), size_class.warm.begin(), size_class.warm.end());
    size_class.warm.clear();
  }
  warm_ = 0;
  lock.unlock();
  for (const Stack stack : idle) Discard(stack);
}

bool StackPool::TrimUnused(int64_t now_nanos) {
  std::array<Stack, 32> unused;
  size_t count = 0;
  std::unique_lock lock(mutex_);
  if (now_nanos - epoch_start_ >= 900'000'000) {
    epoch_start_ = now_nanos;
    ++epoch_;
  }
  for (auto& [size, size_class] : classes_) {
    auto end = size_class.warm.begin();
    while (count < unused.size() && end != size_class.warm.end() && end->since + 2 <= epoch_)
      unused[count++] = static_cast<Stack&>(*end++);
    size_class.warm.erase(size_class.warm.begin(), end);
  }
  warm_ -= count;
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
  slab.Put(stack);
  if (slab.used == 0) {  // Only unmapping gives the page tables back.
    slab.Unlink();
    delete &slab;
    --slabs_;
  } else if (!slab.linked()) {
    classes_[stack.memory.size()].with_room.PushBack(slab);
  }
}

}  // namespace weft
