// Waits for changes to files and directories. "weft/loop/file_events.h" describes the events.
//
//   WEFT_ASSIGN_OR_RETURN(weft::FileWatch watch, weft::FileWatch::Open({"config.json"}));
//   WEFT_ASSIGN_OR_RETURN(weft::FileEvent event, watch.Next());
//
// Threads: fibers of one loop at a time. Others may add and remove paths while one waits in Next.

#ifndef WEFT_CORO_FILE_WATCH_H_
#define WEFT_CORO_FILE_WATCH_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/loop/file_events.h"

namespace weft {

class FileWatch {
 public:
  static absl::StatusOr<FileWatch> Open(const std::vector<std::string>& paths = {});

  // If it is cancelled, the path is not watched.
  absl::Status Add(const std::string& path);
  void Remove(const std::string& path) { events_.Remove(path); }

  // Cancelling loses no event.
  absl::StatusOr<FileEvent> Next();

 private:
  explicit FileWatch(FileEvents events) : events_(std::move(events)) {}

  FileEvents events_;
};

}  // namespace weft

#endif  // WEFT_CORO_FILE_WATCH_H_
