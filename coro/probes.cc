#include "weft/coro/probes.h"

namespace weft {

constinit thread_local ProbeListener* ProbeListener::current = nullptr;

}  // namespace weft
