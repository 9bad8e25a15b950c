// The directory that is served, and the rule for what in it may be: regular files, none outside it,
// and none whose path has a part that starts with a dot, apart from ".well-known". The rule holds
// both for the path as asked for and for where its symbolic links lead.
//
// Threads: fibers only, any number at once.

#ifndef WEFT_TOOLS_SERVE_SITE_H_
#define WEFT_TOOLS_SERVE_SITE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "weft/coro/file.h"

namespace weft::tools {

class Site {
 public:
  struct Entry {
    File file;  // Closed for a directory.
    FileInfo info;
  };
  struct Child {
    std::string name;
    FileInfo info;
  };

  static absl::StatusOr<Site> Open(std::string_view directory);

  // `path` is decoded, and starts with '/'. Whatever the rule forbids is NotFound.
  absl::StatusOr<Entry> Find(std::string_view path) const;
  // What the rule allows of a directory's entries, by name. `path` ends with '/'.
  absl::StatusOr<std::vector<Child>> List(std::string_view path) const;

 private:
  explicit Site(std::string root) : root_(std::move(root)) {}

  // By name, so that a directory or link that is replaced while serving is followed.
  std::string root_;
};

}  // namespace weft::tools

#endif  // WEFT_TOOLS_SERVE_SITE_H_
