// Starts a program.

#ifndef WEFT_LOOP_INTERNAL_LAUNCH_H_
#define WEFT_LOOP_INTERNAL_LAUNCH_H_

#include <sys/types.h>

#include <array>

#include "weft/loop/descriptor.h"
#include "weft/loop/process.h"
#include "weft/loop/result.h"

namespace weft::internal {

struct Launched {
  pid_t pid = -1;
  std::array<Descriptor, 3> pipes;  // The parent's ends, by the child's descriptor number.
};

Result<Launched> Launch(const ProcessOptions& options);

}  // namespace weft::internal

#endif  // WEFT_LOOP_INTERNAL_LAUNCH_H_
