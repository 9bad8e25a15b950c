// Tells an object that it is a copy, in the child of a fork. It then shares kernel objects with the
// parent, and has none of its threads, so it must refuse work and end without touching anything.

#ifndef WEFT_LOOP_SUPPORT_ORIGIN_H_
#define WEFT_LOOP_SUPPORT_ORIGIN_H_

#include <cstdint>

#include "weft/queue/require.h"

namespace weft::support {

class Origin {
 public:
  Origin();

  bool forked() const { return depth_ != forks_; }
  void RequireSameProcess() const {
    WEFT_REQUIRE(!forked(), "after fork, the child cannot use its parent's loops or pools");
  }

 private:
  // Changed only in a new child, which has one thread.
  static constinit uint32_t forks_;

  uint32_t depth_;
};

}  // namespace weft::support

#endif  // WEFT_LOOP_SUPPORT_ORIGIN_H_
