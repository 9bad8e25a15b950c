// Chooses a loop's back end.

#include <cstdlib>
#include <memory>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "weft/loop/internal/epoll_backend.h"
#include "weft/loop/internal/uring_backend.h"
#include "weft/loop/loop.h"

namespace weft {
namespace {

std::string Describe(int error) { return std::generic_category().message(error); }

std::string WhyNoIoUring(int error) {
  std::string_view hint;
  if (error == EPERM) hint = " (a seccomp profile or kernel.io_uring_disabled forbids it)";
  if (error == EINVAL) hint = " (Weft needs Linux 6.1 for it)";
  if (error == ENOMEM) hint = " (see ulimit -l)";
  return absl::StrCat("io_uring is unavailable: ", Describe(error), hint);
}

// The kernel gives back a closed ring's locked memory some time later. A program that has just
// restarted, or that makes loops in quick succession, may be short of it only for a moment.
Result<std::unique_ptr<Backend>> InsistOnIoUring(unsigned entries) {
  for (int tries = 0;; ++tries) {
    Result<std::unique_ptr<Backend>> uring = internal::CreateUringBackend(entries);
    if (uring.error() != ENOMEM || tries == 200) return uring;
    absl::SleepFor(absl::Milliseconds(10));
  }
}

}  // namespace

Result<std::unique_ptr<Loop>> Loop::Create(const LoopOptions& options, std::string* why) {
  auto fail = [why](int error, std::string cause) {
    if (why != nullptr) *why = std::move(cause);
    return Errno{error};
  };

  BackendKind kind = options.backend;
  if (const char* name = std::getenv("WEFT_BACKEND"); kind == BackendKind::kAuto && name && *name) {
    if (std::string error; !AbslParseFlag(name, &kind, &error)) {
      return fail(EINVAL, absl::StrCat("WEFT_BACKEND=", absl::CEscape(name), ": ", error));
    }
  }

  std::string fallback_reason;
  if (kind != BackendKind::kEpoll) {
    Result<std::unique_ptr<Backend>> uring =
        kind == BackendKind::kIoUring ? InsistOnIoUring(options.ring_entries)
                                      : internal::CreateUringBackend(options.ring_entries);
    if (uring.ok()) return std::make_unique<Loop>(*std::move(uring));
    fallback_reason = WhyNoIoUring(uring.error());
    if (kind == BackendKind::kIoUring) return fail(uring.error(), fallback_reason);
  }

  Result<std::unique_ptr<Backend>> epoll = internal::CreateEpollBackend();
  if (!epoll.ok()) return fail(epoll.error(), "cannot set up epoll: " + Describe(epoll.error()));
  auto loop = std::make_unique<Loop>(*std::move(epoll));
  loop->fallback_reason_ = std::move(fallback_reason);
  return loop;
}

}  // namespace weft
