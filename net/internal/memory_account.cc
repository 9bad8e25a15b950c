#include "weft/net/internal/memory_account.h"

#include <algorithm>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "weft/coro/status.h"
#include "weft/net/internal/server.h"

namespace weft::net::internal {

constinit FiberLocal<std::shared_ptr<MemoryAccount>> current_account;

std::shared_ptr<MemoryAccount> MemoryAccount::Open() {
  const Served* const own = served.Get();
  if (own == nullptr) return nullptr;
  return std::make_shared<MemoryAccount>(own->server->common_account->budget_, false);
}

std::shared_ptr<MemoryAccount> MemoryAccount::Current() {
  const Served* const own = served.Get();
  if (own == nullptr) return nullptr;
  const std::shared_ptr<MemoryAccount>& common = own->server->common_account;
  const std::shared_ptr<MemoryAccount>* const bound = current_account.Get();
  // A Serve that a handler has started inherits the binding, but has a budget of its own.
  const bool applies =
      bound != nullptr && *bound != nullptr && (*bound)->budget_ == common->budget_;
  return applies ? *bound : common;
}

size_t MemoryAccount::free() const {
  return budget_->size - std::min(budget_->size, budget_->used.load(std::memory_order_relaxed));
}

bool MemoryAccount::Fits(size_t used, size_t more) const {
  const size_t for_others = is_common_ ? 0 : std::min(held(), budget_->size / 4);
  const size_t most = budget_->size - for_others;
  return used <= most && more <= most - used;
}

bool MemoryAccount::HasRoomFor(size_t more) const {
  return Fits(budget_->used.load(std::memory_order_relaxed), more);
}

bool MemoryAccount::CrowdsOthers() const {
  const size_t left = free();
  return left < budget_->size / 8 && held() > std::max(left, budget_->size / 256);
}

absl::Status MemoryAccount::Exhausted() const {
  return WithErrno(absl::ResourceExhaustedError(absl::StrCat("the server's memory_budget of ",
                                                             budget_->size, " bytes is used up")),
                   ENOMEM);
}

bool MemoryAccount::TryTake(size_t more) {
  size_t used = budget_->used;
  do {
    if (!Fits(used, more)) return false;
  } while (!budget_->used.compare_exchange_weak(used, used + more));
  held_ += more;
  return true;
}

void MemoryAccount::Force(size_t more) {
  budget_->used += more;
  held_ += more;
}

void MemoryAccount::GiveBack(size_t size) {
  budget_->used -= size;
  held_ -= size;
}

size_t MemoryAccount::Promise(size_t wanted) {
  const size_t most = budget_->size / 4;
  size_t promised = budget_->promised;
  size_t size = 0;
  do {
    // No promise takes over half of what is left, so that the next client gets some too.
    size = std::min({wanted, (most - promised) / 2, free() / 2});
  } while (!budget_->promised.compare_exchange_weak(promised, promised + size));
  if (TryTake(size)) return size;
  budget_->promised -= size;
  return 0;
}

void MemoryAccount::EndPromise(size_t size) {
  budget_->promised -= size;
  GiveBack(size);
}

bool MemoryAccount::promises_are_scarce() const {
  return budget_->promised.load(std::memory_order_relaxed) > budget_->size / 8 ||
         free() < budget_->size / 4;
}

}  // namespace weft::net::internal
