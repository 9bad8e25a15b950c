#include "weft/coro/file_watch.h"

#include "weft/coro/fiber.h"
#include "weft/coro/io.h"
#include "weft/coro/paths.h"
#include "weft/coro/status.h"

namespace weft {

absl::StatusOr<FileWatch> FileWatch::Open(const std::vector<std::string>& paths) {
  Result<FileEvents> events = FileEvents::Open(CurrentLoop().host());
  WEFT_RETURN_IF_ERROR(
      ErrnoStatus(events.error(), "inotify_init",
                  events.error() == EMFILE ? "(see fs.inotify.max_user_instances)" : ""));
  FileWatch watch(*std::move(events));
  for (const std::string& path : paths) WEFT_RETURN_IF_ERROR(watch.Add(path));
  return watch;
}

absl::Status FileWatch::Add(const std::string& path) {
  // The pool does any waiting for the disk, so that the look-up here finds the path cached.
  WEFT_RETURN_IF_ERROR(Stat(path).status());
  const int error = events_.Add(path);
  return ErrnoStatus(error, error == ENOSPC ? "watch (see fs.inotify.max_user_watches)" : "watch",
                     path);
}

absl::StatusOr<FileEvent> FileWatch::Next() {
  WEFT_RETURN_IF_ERROR(BeginWait());
  for (;;) {
    Result<std::optional<FileEvent>> event = events_.TryNext();
    WEFT_RETURN_IF_ERROR(ErrnoStatus(event.error(), "read", "inotify"));
    if (*event) return **std::move(event);
    WEFT_RETURN_IF_ERROR(WaitReadable(events_.fd()));
  }
}

}  // namespace weft
