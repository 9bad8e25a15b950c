// A queue of changes to files and directories, from inotify. To be called back with them, see
// "weft/loop/file_watcher.h".
//
// A watched directory reports changes to itself and to its entries, but not to what is deeper. A
// watched file is followed by name, so it is still watched after an editor replaces it. If it
// is a symbolic link that is pointed elsewhere, that is reported; Add it again to follow it there.
//
// The kernel does not report writes made through another hard link, mount or machine, nor the
// removal of a watched directory while some process has it open.
//
// Threads: one at a time.

#ifndef WEFT_LOOP_FILE_EVENTS_H_
#define WEFT_LOOP_FILE_EVENTS_H_

#include <sys/inotify.h>

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "weft/loop/host.h"
#include "weft/loop/result.h"
#include "weft/loop/unique_fd.h"

namespace weft {

struct FileEvent {
  enum class Kind : uint8_t {
    kCreated,
    kModified,
    kAttributesChanged,
    kRemoved,
    kMovedAway,
    kMovedHere,
    // `path` is no longer watched: its directory was removed, moved or unmounted.
    kWatchEnded,
    // The kernel's queue was full, and events were lost. Look at everything again. `path` is empty.
    kOverflow,
  };

  Kind kind = Kind::kOverflow;
  // As it was given to Add, followed for a directory's entry by "/" and its name.
  std::string path;
  bool is_directory = false;
  // The same in the two halves of one rename, and otherwise 0.
  uint32_t cookie = 0;
};

class FileEvents {
 public:
  // EMFILE may mean fs.inotify.max_user_instances. A simulated host gives ENOTSUP.
  static Result<FileEvents> Open(Host& host);

  // Returns 0 or an errno; ENOSPC means fs.inotify.max_user_watches. The path must exist. Looking
  // it up may read the disk; where that may stall, call this on the pool.
  [[nodiscard]] int Add(const std::string& path);
  // Events that were already taken from the kernel are still reported.
  void Remove(const std::string& path);

  // The next event, or none if there is none yet. It never blocks.
  Result<std::optional<FileEvent>> TryNext();
  // Readable when the kernel has more. Wait on it only after TryNext has given none.
  int fd() const { return inotify_.get(); }

 private:
  struct Watch {
    std::string path;
    std::string only_name;  // For a file: its name in the directory that is really watched.
  };

  int AddDirectory(const std::string& directory, Watch watch);
  void Translate(const inotify_event& event, std::string_view name);

  UniqueFd inotify_;
  std::multimap<int, Watch> watches_;  // By the kernel's number for the directory.
  std::deque<FileEvent> ready_;
};

}  // namespace weft

#endif  // WEFT_LOOP_FILE_EVENTS_H_
