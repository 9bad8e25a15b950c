// The directory that is served, and the rule for what in it may be: regular files, none outside it,
// and none whose path has a part that starts with a dot, apart from ".well-known". The rule holds
// both for the path as asked for and for where its symbolic links lead.
//
// Threads: fibers only, any number at once.

#ifndef WEFT_TOOLS_SERVE_SITE_H_
#define WEFT_TOOLS_SERVE_SITE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "weft/coro/per_loop.h"
#include "weft/tools/serve/open_files.h"

namespace weft::tools {

class Site {
 public:
  struct Child {
    std::string name;
    FileInfo info;
  };

  static absl::StatusOr<Site> Open(std::string_view directory);

  // `path` is decoded, and starts with '/'. Whatever the rule forbids is NotFound. `asker` stands
  // for the connection.
  absl::StatusOr<FoundFile> Find(std::string_view path, const void* asker) const;
  // What the rule allows of a directory's entries, by name. `path` ends with '/'.
  absl::StatusOr<std::vector<Child>> List(std::string_view path) const;

  // Until cancelled, closes the files that Find keeps open, once they go unused.
  absl::Status CloseUnused() const;

 private:
  explicit Site(const std::string& root);

  // By name, so that a directory or link that is replaced while serving is followed.
  std::string root_;
  bool local_;  // Looking it up needs no network, so files may be kept open.
  std::unique_ptr<PerLoop<OpenFiles>> open_files_;
};

}  // namespace weft::tools

#endif  // WEFT_TOOLS_SERVE_SITE_H_
