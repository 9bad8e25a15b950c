// The files that one loop has served lately, kept open so that the next request needs no trip to
// the pool. Nothing stale is served: each use checks the path, and contents are never kept.
//
// The check runs on the loop, so only local files are kept. An open file pins its path in the
// kernel's memory, and the check can wait for a disk only once that path has changed.
//
// Requests for one small file that are waiting together share one check and one read. Those begin
// after the last of the requests has arrived, so they are as fresh as each one's own would be.
//
// Threads: fibers of one loop.

#ifndef WEFT_TOOLS_SERVE_OPEN_FILES_H_
#define WEFT_TOOLS_SERVE_OPEN_FILES_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "weft/coro/event.h"
#include "weft/coro/file.h"
#include "weft/tools/serve/conditions.h"

namespace weft::tools {

struct OpenFile {
  File file;  // Closed for a directory.
  FileInfo info;
  Validators validators;
  std::string_view content_type;
};

struct FoundFile {
  std::shared_ptr<const OpenFile> open;
  std::shared_ptr<const std::string> contents;  // If they have been read already.
};

class OpenFiles {
 public:
  explicit OpenFiles(std::string root);

  // Empty unless `path`, inside the root, still leads to the same unchanged file, through no link.
  // `asker` stands for the connection. It may wait, and cancelling gives an empty result.
  FoundFile Find(std::string_view path, const void* asker);
  // `file` is local, and `path` led to it through no link. If there is no room it is not kept.
  void Add(std::string_view path, std::shared_ptr<const OpenFile> file);

  // Until cancelled, closes files a second or two after their last use.
  absl::Status CloseUnused();

 private:
  struct Group {
    bool closed = false;  // The check has begun, so it is too late to join.
    Event done;
    std::shared_ptr<const OpenFile> open;
    std::optional<std::string> contents;
  };
  struct Kept {
    std::shared_ptr<const OpenFile> file;
    std::string full_path;
    bool used = true;   // Since the last sweep.
    uint64_t turn = 0;  // The loop's, at the last use.
    std::weak_ptr<Group> group;
  };

  using Map = std::map<std::string, Kept, std::less<>>;

  void Lead(Group& group, std::string_view path);
  std::shared_ptr<const OpenFile> Check(Map::iterator kept);
  bool IsCurrent(const Kept& kept) const;

  const std::string root_;
  const size_t capacity_;
  FileSystem& system_;
  Map kept_;
  const void* last_asker_ = nullptr;
  Event any_;
};

}  // namespace weft::tools

#endif  // WEFT_TOOLS_SERVE_OPEN_FILES_H_
