#include "weft/coro/overflow.h"

#include "weft/coro/internal/diagnostics/thread_watch.h"

namespace weft {

bool ReportStackOverflow(const siginfo_t& info) {
  return internal::ThreadWatch::ReportOverflow(info);
}

}  // namespace weft
