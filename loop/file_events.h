// A queue of changes to files and directories, from inotify. To be called back with them, see
// "weft/loop/file_watcher.h".
//
// A watched directory reports changes to itself and to its entries, but not to what is deeper. A
// watched file is followed by name, so it is still watched after an editor replaces it. When a
// symbolic link anywhere on the way is pointed elsewhere, as in a Kubernetes volume, that is
// reported as a change to the path, which is then watched where it now leads.
//
// The kernel does not report writes made through another hard link or machine, a new mount, nor the
// removal of a watched directory while some process has it open. A file that is mounted by itself
// reports writes from the other side only if it is watched itself, not through its directory.
//
// Threads: one at a time.

#ifndef WEFT_LOOP_FILE_EVENTS_H_
#define WEFT_LOOP_FILE_EVENTS_H_

#include <sys/inotify.h>

#include <compare>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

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
    // `path` is no longer watched: a directory before its first link was removed, moved or
    // unmounted, or the kernel refused to watch where it now leads.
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

  // The next event, or none if there is none yet. It never waits for one, but it looks a path up
  // again when something on its way has changed.
  Result<std::optional<FileEvent>> TryNext();
  // Readable when the kernel has more. Wait on it only after TryNext has given none.
  int fd() const { return inotify_.get(); }

 private:
  class Walk;

  // What one of the kernel's watches is to a path.
  enum class Role : uint8_t {
    kContents,         // The watched directory itself, or a file that is mounted.
    kNamedDirectory,   // A directory on the way, before any link.
    kLinkedDirectory,  // One after a link, which is waited for if it goes.
    kLink,             // An entry on the way that is a link, or is missing.
    kFile,             // The watched file's entry, or a link in its place.
  };

  struct Step {
    auto operator<=>(const Step&) const = default;

    int number = 0;    // The kernel's, for the directory.
    std::string name;  // Of the entry, if it is about one.
    Role role = Role::kContents;
    std::string path;  // As given to Add.
  };

  struct Watch {
    std::string start;  // The working directory when it was added.
    std::pair<dev_t, ino_t> start_id;
    bool is_directory = false;
    bool exists = false;
    std::vector<Step> steps;
  };

  int Resolve(const std::string& path, Watch& watch);
  void ReplaceSteps(Watch& watch, std::vector<Step> steps);
  void Translate(const inotify_event& event, const std::string& name);
  void OnChange(const Step& step, const inotify_event& event, const std::string& name);
  void OnLost(const Step& step);
  // Resolves a watched path again. Null if that has ended the watch.
  const Watch* Follow(const std::string& path);
  void End(const std::string& path);

  UniqueFd inotify_;
  std::map<std::string, Watch> watches_;
  std::set<Step> steps_;  // Of all the watches.
  std::deque<FileEvent> ready_;
};

}  // namespace weft

#endif  // WEFT_LOOP_FILE_EVENTS_H_
