#include "weft/tools/serve/access_log.h"

#include <fcntl.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/log/absl_log.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/offload.h"
#include "weft/coro/status.h"
#include "weft/threadpool/file_steps.h"

namespace weft::tools {

absl::Status AccessLog::Open(const std::string& path) {
  // O_NONBLOCK only so that a FIFO without a reader is an error, not a hang.
  UniqueFd fd(path == "-"
                  ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                  : open(path.c_str(),
                         O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0640));
  if (!fd) return ErrnoStatus(errno, "cannot open the access log", path);
  if (path != "-") fcntl(fd.get(), F_SETFL, O_APPEND);
  out_ = std::make_shared<const UniqueFd>(std::move(fd));
  return absl::OkStatus();
}

void AccessLog::Record(const http::Request& request, int status, uint64_t bytes) {
  if (out_ == nullptr) return;
  auto quoted = [](std::string_view text) { return absl::CHexEscape(text.substr(0, 2048)); };
  std::string line = absl::StrFormat(
      "%s - - [%s] \"%s %s HTTP/1.%d\" %d %d\n", request.peer_address().host(),
      absl::FormatTime("%d/%b/%Y:%H:%M:%S %z", CurrentLoop().host().WallTime(),
                       absl::UTCTimeZone()),
      quoted(request.method()), quoted(request.target()), request.minor_version(), status, bytes);
  if (lines_.TrySend(std::move(line)) != TryResult::kDone)
    dropped_.fetch_add(1, std::memory_order_relaxed);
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
  uint64_t reported = 0;
  for (std::optional<std::string> line; (line = lines_.Receive().value_or(std::nullopt));) {
    std::string batch = *std::move(line);
    while (batch.size() < kMaxBatch && lines_.TryReceive(line) == TryResult::kDone) batch += *line;
    const auto count = static_cast<uint64_t>(std::ranges::count(batch, '\n'));
    if (const uint64_t lost = dropped() - reported; lost > 0) {
      absl::StrAppendFormat(&batch, "# %d lines were dropped\n", lost);
      reported += lost;
    }
    const absl::Status status = OffloadOwned([out = out_, batch = std::move(batch)]() mutable {
      const IoResult size =
          blocking::WriteFully(FileSystem::Kernel(), {out->get()},
                               {iovec{batch.data(), batch.size()}}, kCurrentPosition);
      return ErrnoStatus(size.error(), "writing the access log");
    });
    if (status.ok() || absl::IsCancelled(status)) continue;
    dropped_.fetch_add(count, std::memory_order_relaxed);
    ABSL_LOG_EVERY_N_SEC(WARNING, 60) << status.message();
  }
}

}  // namespace weft::tools
