// The other processes of this one's session, from /proc, by their parents and by their pipes.
//
// Reading them all for each child would make ending many children quadratic. The kernel hands out
// ids in order, so a table that is fresh looks only at those handed out since it was read.
//
// Threads: any.

#ifndef WEFT_LOOP_INTERNAL_PROCESS_TABLE_H_
#define WEFT_LOOP_INTERNAL_PROCESS_TABLE_H_

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

namespace weft::internal {

struct ProcessEntry {
  // Empty if it has ended, or is in another session.
  static std::optional<ProcessEntry> Read(pid_t pid);

  bool unreadable = false;  // It exists, but there was no free descriptor to learn the rest.
  bool running = false;
  pid_t parent = 0;
  uint64_t start_time = 0;
};

struct PipeEnd {
  // What a process has as descriptor `fd`, if that is a pipe.
  static std::optional<PipeEnd> Of(pid_t pid, int fd);
  auto operator<=>(const PipeEnd&) const = default;

  ino_t inode = 0;
  bool writes = false;
};

class ProcessTable {
 public:
  // Calls `use` with the process's one table, locked and up to date.
  static void With(const std::function<void(const ProcessTable&)>& use);

  // False if some process could not be read.
  bool complete() const { return complete_; }

  // Both are as things were when a process was first seen, so check what they give.
  std::vector<pid_t> ChildrenOf(pid_t parent) const;
  // As its standard input, output or error.
  std::vector<pid_t> HoldersOf(PipeEnd end) const;

 private:
  void Refresh();
  void ReadAll(pid_t last);
  void Add(pid_t pid);

  std::chrono::steady_clock::time_point read_at_;
  pid_t last_when_read_ = 0;
  bool complete_ = false;
  std::set<pid_t> seen_;
  std::multimap<pid_t, pid_t> by_parent_;
  std::multimap<PipeEnd, pid_t> by_pipe_;
};

}  // namespace weft::internal

#endif  // WEFT_LOOP_INTERNAL_PROCESS_TABLE_H_
