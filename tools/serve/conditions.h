// Conditional and range requests for a file (RFC 9110, sections 13 and 14).

#ifndef WEFT_TOOLS_SERVE_CONDITIONS_H_
#define WEFT_TOOLS_SERVE_CONDITIONS_H_

#include <cstdint>
#include <string>

#include "absl/time/time.h"
#include "weft/net/http/headers.h"
#include "weft/threadpool/file_system.h"

namespace weft::tools {

struct Validators {
  Validators() = default;
  Validators(const FileInfo& info, absl::Time now);

  std::string etag;
  absl::Time modified;  // In whole seconds, and never in the future.
  std::string modified_text;
};

struct Selection {
  int status = 200;  // Or 206, 304, 412, 416.
  int64_t offset = 0;
  int64_t size = 0;
};

// A request for several ranges, or a malformed one, gets the whole file, as the standard allows.
Selection Select(const http::Headers& request, const Validators& file, int64_t file_size,
                 bool is_get);

}  // namespace weft::tools

#endif  // WEFT_TOOLS_SERVE_CONDITIONS_H_
