// What has happened in a simulation, as lines of text or as a timeline. Entries are formatted only
// when they are read, as most runs pass.
//
// Threads: the world's.

#ifndef WEFT_LOOP_SIM_TRACE_H_
#define WEFT_LOOP_SIM_TRACE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "weft/loop/instant.h"

namespace weft::sim {

// Text that many entries share, such as a connection's ends or a path.
using Label = std::shared_ptr<const std::string>;
inline Label MakeLabel(std::string text) {
  return std::make_shared<const std::string>(std::move(text));
}

// A fiber, in one life of its host.
struct Actor {
  uint64_t life;
  uint64_t id;
  std::string name;
};

// Who began a call, and when.
struct Caller {
  std::shared_ptr<const Actor> actor;  // Null outside any fiber.
  Instant since;
};

struct TraceEntry {
  const std::string* host;  // Its name.
  Caller caller;
  Instant time;
  const char* what;  // A string literal, which may be empty.
  Label subject;     // May be null.
  int64_t bytes = -1;
  int error = 0;
};

class Trace {
 public:
  // A long run keeps its last million entries.
  void Add(TraceEntry&& entry) {
    if (blocks_.empty() || blocks_.back().size() == kBlock) {
      if (blocks_.size() == kMaxBlocks) blocks_.pop_front();
      blocks_.emplace_back().reserve(kBlock);
    }
    blocks_.back().push_back(std::move(entry));
  }

  // A line for each entry.
  std::string Text() const;
  // The JSON Trace Event Format, with a process for each host and a thread for each fiber.
  std::string Timeline() const;

 private:
  static constexpr size_t kBlock = 250;
  static constexpr size_t kMaxBlocks = 4000;

  std::deque<std::vector<TraceEntry>> blocks_;
};

// Seconds, to the nanosecond.
std::string FormatTime(Instant time);
// "ENOENT (No such file or directory)".
std::string NameOfError(int error);

}  // namespace weft::sim

#endif  // WEFT_LOOP_SIM_TRACE_H_
