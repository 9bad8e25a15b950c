#include "weft/loop/support/file_limit.h"

#include <atomic>

namespace weft::support {
namespace {

constinit std::atomic<rlim_t> original = 0;
constinit std::atomic<rlim_t> raised_to = 0;

}  // namespace

void RaiseFileLimit() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur == files.rlim_max) return;
  original = files.rlim_cur;
  raised_to = files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

rlimit FileLimitForChildren() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  if (files.rlim_cur == raised_to) files.rlim_cur = original;
  return files;
}

}  // namespace weft::support
