#include "weft/loop/testing/system_calls.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <thread>

#include "absl/base/config.h"
#include "gtest/gtest.h"
#include "weft/loop/unique_fd.h"

namespace weft::testing {
namespace {

// From now on, each of this thread's calls waits for whoever reads the returned descriptor.
int ReportEveryCall() {
#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
  return -1;
#else
  sock_filter report = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
  const sock_fprog program{.len = 1, .filter = &report};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  return static_cast<int>(
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program));
#endif
}

}  // namespace

size_t SystemCalls::total() const {
  size_t sum = 0;
  for (const auto& count : counts) sum += count;
  return sum - of(SYS_clock_gettime);
}

void CountSystemCalls(const std::function<void(const SystemCalls&)>& body) {
  constexpr int kNotYet = -2;
  SystemCalls calls;
  std::atomic<int> reports = kNotYet;
  const std::jthread counted([&] {
    reports = ReportEveryCall();
    if (reports >= 0) body(calls);
  });
  while (reports == kNotYet) std::this_thread::yield();
  const UniqueFd listener(reports);
  if (!listener) GTEST_SKIP() << "system calls cannot be counted here";
  // It hangs up when the last counted thread has ended.
  for (pollfd ready{.fd = listener.get(), .events = POLLIN}; (ready.revents & POLLHUP) == 0;) {
    seccomp_notif call{};
    if (poll(&ready, 1, -1) <= 0 || (ready.revents & POLLIN) == 0 ||
        ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_RECV, &call) < 0) {
      continue;
    }
    ++calls.counts[call.data.nr % calls.counts.size()];
    seccomp_notif_resp go_on{.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_SEND, &go_on);
  }
}

}  // namespace weft::testing
