#include "weft/loop/options.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"

namespace weft {

bool AbslParseFlag(std::string_view text, BackendKind* kind, std::string* error) {
  const std::string name = absl::StrReplaceAll(absl::AsciiStrToLower(text), {{"-", "_"}});
  for (const BackendKind known : {BackendKind::kAuto, BackendKind::kIoUring, BackendKind::kEpoll}) {
    if (name != AbslUnparseFlag(known)) continue;
    *kind = known;
    return true;
  }
  *error = "expected auto, io_uring or epoll";
  return false;
}

std::string AbslUnparseFlag(BackendKind kind) {
  if (kind == BackendKind::kAuto) return "auto";
  return kind == BackendKind::kIoUring ? "io_uring" : "epoll";
}

}  // namespace weft
