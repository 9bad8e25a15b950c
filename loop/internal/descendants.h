// A child and whatever it has started, so that cancelling a shell ends its pipeline too.
//
// They are found by following parents, and an orphan by the child's pipes that it holds. A process
// group would be simpler, but a child in one of its own cannot use the terminal, misses the signals
// that a supervisor sends to this process's group, and loses programs that make another group.

#ifndef WEFT_LOOP_INTERNAL_DESCENDANTS_H_
#define WEFT_LOOP_INTERNAL_DESCENDANTS_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "weft/loop/internal/process_table.h"

namespace weft::internal {

class Descendants {
 public:
  Descendants() = default;
  // `pipes` are the child's own ends. If it `leads_group`, the whole group counts too.
  Descendants(pid_t child, bool leads_group, std::vector<PipeEnd> pipes)
      : child_(child), leads_group_(leads_group), pipes_(std::move(pipes)) {}

  // Sends `signal` to them all, and continues any that is stopped. The first call comes no later
  // than the turn in which the child is reaped, and a later one only if AnyLeft: ids get reused.
  // Returns whether the child was among them, which it is not if it has left the session.
  bool Signal(int signal);
  // After Signal, once the child is reaped.
  bool AnyLeft();

 private:
  enum class Outcome : uint8_t { kSettled, kUnsettled, kUnreadable };

  // Forgets those that have ended, and adds those that have begun. Given `stopped`, it sends each a
  // SIGSTOP and adds it there, and is unsettled while any is new or has yet to stop.
  Outcome Search(const ProcessTable& table, std::set<pid_t>* stopped);
  std::vector<pid_t> DeepestFirst() const;

  pid_t child_ = -1;
  bool leads_group_ = false;
  std::vector<PipeEnd> pipes_;
  bool signalled_ = false;               // From then on the child's id alone proves nothing.
  std::map<pid_t, ProcessEntry> found_;  // The start time tells if an id has been reused.
};

}  // namespace weft::internal

#endif  // WEFT_LOOP_INTERNAL_DESCENDANTS_H_
