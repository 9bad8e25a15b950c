#include "weft/net/http/internal/http1/truncation_watch.h"

#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "weft/loop/host.h"

namespace weft::http::internal {

// Only the kernel touches the page. Past the file's end it gets an error, where we would get
// SIGBUS.

TruncationWatch::~TruncationWatch() {
  if (page_ != nullptr) munmap(page_, sizeof mark_);
}

bool TruncationWatch::Start(int file, int64_t offset) {
  void* const page = mmap(nullptr, sizeof mark_, PROT_READ | PROT_WRITE, MAP_PRIVATE, file,
                          offset - offset % getpagesize());
  if (page == MAP_FAILED) return false;
  mark_ = Host::Kernel().Random();
  const iovec from{&mark_, sizeof mark_};
  const iovec to{page, sizeof mark_};
  if (process_vm_writev(getpid(), &from, 1, &to, 1, 0) < 0)
    return munmap(page, sizeof mark_), false;
  page_ = page;
  return true;
}

bool TruncationWatch::Truncated() const {
  uint64_t seen = 0;
  const iovec to{&seen, sizeof seen};
  const iovec from{page_, sizeof seen};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 || seen != mark_;
}

}  // namespace weft::http::internal
