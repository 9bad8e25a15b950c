#include "weft/loop/descriptor.h"

#include <utility>

#include "weft/queue/require.h"

namespace weft {

Descriptor::Descriptor(Descriptor&& other) noexcept { *this = std::move(other); }

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  if (this == &other) return *this;
  WEFT_REQUIRE(!other.busy(), "a descriptor cannot be moved while an operation on it is pending");
  Close();
  host_ = other.host_;
  fd_ = std::exchange(other.fd_, -1);
  kind_ = other.kind_;
  binding_ = other.binding_;
  lost_ = other.lost_;
  last_read_ = other.last_read_;
  registry_ = std::move(other.registry_);
  return *this;
}

Descriptor::~Descriptor() { Close(); }

int Descriptor::Close() {
  WEFT_REQUIRE(!busy(), "a descriptor cannot be destroyed while an operation on it is pending");
  return Release();
}

int Descriptor::Release() {
  if (!is_open()) return 0;
  if (const auto registry = std::move(registry_)) registry->Remove(fd_);
  return host_->Close(std::exchange(fd_, -1));
}

}  // namespace weft
