#include "weft/loop/support/origin.h"

#include <pthread.h>

namespace weft::support {

constinit uint32_t Origin::forks_ = 0;

Origin::Origin() {
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { ++forks_; });
  depth_ = forks_;
}

}  // namespace weft::support
