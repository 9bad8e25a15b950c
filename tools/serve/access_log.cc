#include "weft/tools/serve/access_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/log.h"
#include "weft/coro/offload.h"
#include "weft/coro/status.h"

namespace weft::tools {

namespace {

struct Written {
  size_t size = 0;
  int error = 0;
};

// After a failure, as on a full disk, it cuts a file back to the end of the last whole line. The
// notice at the start does not stay alone, as its count would soon be far too low.
Written WriteLines(int fd, std::string_view lines, size_t notice_size) {
  Written written;
  while (written.size < lines.size() && written.error == 0) {
    const IoResult more =
        ResultOf(TEMP_FAILURE_RETRY(write(fd, &lines[written.size], lines.size() - written.size)));
    if (more.ok()) {
      written.size += *more;
    } else {
      written.error = more.error();
    }
  }
  size_t whole = lines.substr(0, written.size).rfind('\n') + 1;
  if (written.error != 0 && whole <= notice_size) whole = 0;
  if (whole == written.size) return written;
  const off_t end = lseek(fd, 0, SEEK_CUR);
  const off_t keep = end - static_cast<off_t>(written.size - whole);
  // Not if another program has appended since.
  if (end >= 0 && lseek(fd, 0, SEEK_END) == end && ftruncate(fd, keep) == 0) {
    lseek(fd, keep, SEEK_SET);
    written.size = whole;
  }
  return written;
}

absl::StatusOr<UniqueFd> OpenToAppend(const std::string& path) {
  // O_NONBLOCK only so that a FIFO without a reader is an error, not a hang.
  UniqueFd fd(path == "-"
                  ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                  : open(path.c_str(),
                         O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0640));
  if (!fd) return ErrnoStatus(errno, "cannot open the access log", path);
  if (path != "-") fcntl(fd.get(), F_SETFL, O_APPEND);
  return fd;
}

}  // namespace

absl::Status AccessLog::Open(const std::string& path) {
  path_ = path;
  return Reopen();
}

absl::Status AccessLog::Reopen() {
  if (path_.empty()) return absl::OkStatus();
  WEFT_ASSIGN_OR_RETURN(UniqueFd fd, OffloadOwned([path = path_] { return OpenToAppend(path); }));
  out_ = std::make_shared<const UniqueFd>(std::move(fd));
  return absl::OkStatus();
}

void AccessLog::Record(const http::Request& request, const http::Response& response) {
  if (path_.empty()) return;
  auto quoted = [](std::string_view text) { return absl::CHexEscape(text.substr(0, 2048)); };
  const std::string time = absl::FormatTime("%d/%b/%Y:%H:%M:%S %z", CurrentLoop().host().WallTime(),
                                            absl::UTCTimeZone());
  std::string line =
      absl::StrCat(request.peer_address().host(), " - - [", time, "] \"", quoted(request.method()),
                   " ", quoted(request.target()), " ", request.version(), "\" ", response.status(),
                   " ", response.bytes_written(), response.whole() ? "\n" : " cut\n");
  if (lines_.TrySend(std::move(line)) != TryResult::kDone) dropped_.Add();
}

absl::Status AccessLog::Run() {
  const CancelHandle give_up;
  const CancelHandle written;
  auto write = [&] {
    const Shield shield;
    const CancelOn block(give_up);
    WriteUntilClosed();
    written.Cancel();
  };
  auto close = [&] {
    Sleep(absl::InfiniteDuration()).IgnoreError();
    lines_.Close();
    const Shield shield;
    const CancelOn block(written);
    Sleep(absl::Seconds(1)).IgnoreError();
    give_up.Cancel();
  };
  return All(write, close);
}

void AccessLog::WriteUntilClosed() {
  constexpr size_t kMaxBatch = size_t{256} << 10;
  for (std::optional<std::string> line; (line = lines_.Receive().value_or(std::nullopt));) {
    std::string batch = *std::move(line);
    while (batch.size() < kMaxBatch && lines_.TryReceive(line) == TryResult::kDone) batch += *line;
    Write(batch);
  }
  dropped_.Add(static_cast<double>(lines_.size()));
  if (dropped() > reported_) Write("");
  if (dropped() > reported_)
    LogWarning(absl::StrCat("the access log lacks ", dropped(), " lines in all"));
}

void AccessLog::Write(const std::string& lines) {
  const uint64_t unreported = dropped() - reported_;
  std::string notice = torn_ ? "\n" : "";
  if (unreported > 0) absl::StrAppend(&notice, "# ", unreported, " lines were dropped\n");
  const auto text = std::make_shared<const std::string>(notice + lines);
  const absl::StatusOr<Written> written = OffloadOwned(
      [out = out_, text, size = notice.size()] { return WriteLines(out->get(), *text, size); });
  const size_t size = written.ok() ? written->size : 0;
  if (size > 0) torn_ = (*text)[size - 1] != '\n';
  if (size >= notice.size()) reported_ += unreported;
  const std::string_view lost = std::string_view(*text).substr(std::max(size, notice.size()));
  dropped_.Add(static_cast<double>(std::ranges::count(lost, '\n')));
  if (written.ok() && written->error != 0 && Now() >= next_warning_) {
    next_warning_ = Now() + absl::Minutes(1);
    LogWarning(ErrnoStatus(written->error, "writing the access log").message());
  }
}

}  // namespace weft::tools
