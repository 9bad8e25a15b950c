#include "weft/net/http/internal/http1/splice.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "weft/coro/cancel.h"
#include "weft/coro/descriptor_stream.h"
#include "weft/coro/fiber.h"
#include "weft/coro/io.h"
#include "weft/coro/offload.h"
#include "weft/coro/status.h"
#include "weft/loop/instant.h"
#include "weft/loop/socket.h"
#include "weft/loop/support/block_signals.h"

namespace weft::http::internal {
namespace {

constexpr uint64_t kLeastLeft = uint64_t{8} << 20;
constexpr uint64_t kMostAtOnce = uint64_t{8} << 20;

// The largest window that the peer can ever offer, and our own buffer, which may yet grow.
uint64_t MostHeld(const Descriptor& socket) {
  const Result<tcp_info> info = GetOption<tcp_info>(socket, IPPROTO_TCP, TCP_INFO);
  const Result<int> own = GetOption<int>(socket, SOL_SOCKET, SO_SNDBUF);
  if (!info.ok() || !own.ok()) return UINT64_MAX;
  return kLeastLeft + (uint64_t{1} << (16 + info->tcpi_snd_wscale)) +
         2 * static_cast<uint64_t>(*own);
}

// On the pool, as it waits for the disk if a page is not cached.
IoResult SendPages(int file, off_t offset, size_t size, int socket) {
  const support::BlockSigpipe blocked;
  const IoResult sent = ResultOf(sendfile(socket, file, &offset, size));
  if (sent.ok() ? *sent < size : sent.error() == EPIPE) blocked.Swallow();
  return sent;
}

}  // namespace

bool MaySplice(const FileRange& range, const Stream& to) {
  const FileHandle handle = range.file.handle();
  if (range.size <= kLeastLeft || handle.direct ||
      !(handle.suits_ring || handle.storage == Storage::kMemory))
    return false;
  const auto* const bare = dynamic_cast<const DescriptorStream*>(&to);
  return bare != nullptr && bare->descriptor().kind() == Descriptor::Kind::kTcp &&
         &bare->descriptor().host() == &Host::Kernel();
}

absl::StatusOr<bool> WasTruncated(const FileRange& range) {
  if (!range.watch.started()) return false;
  return Offload([&] { return range.watch.Truncated(); }, Lane::kCleanup);
}

absl::Status SpliceStart(FileRange& range, Stream& to, absl::Duration timeout, size_t slice) {
  const Descriptor& socket = static_cast<DescriptorStream&>(to).descriptor();
  for (absl::Duration patience = timeout;;) {
    const uint64_t held = MostHeld(socket);
    if (range.size <= held) return absl::OkStatus();
    const size_t wanted = std::min(range.size - held, kMostAtOnce);
    const absl::StatusOr<IoResult> sent = Offload([&]() -> IoResult {
      const int file = range.file.handle().fd;
      if (!range.watch.started() &&
          !range.watch.Start(file, range.offset + static_cast<int64_t>(range.size) - 1))
        return 0;
      return SendPages(file, range.offset, wanted, socket.fd());
    });
    if (!sent.ok()) return BeginWait();
    const int error = sent->error();
    if (error == ECONNRESET || error == EPIPE || error == ETIMEDOUT)
      return ErrnoStatus(error, "sendfile", range.file.path());
    if (error == 0 ? **sent == 0 : error != EAGAIN) return absl::OkStatus();
    const size_t more = error == 0 ? **sent : 0;
    if ((range.size - more) / slice != range.size / slice) patience = timeout;
    range.Skip(more);
    if (more == wanted) continue;
    const Instant start = Now();
    const Timeout limit(patience);
    // This wait may need a descriptor, and a write does not.
    if (absl::Status status = WaitWritable(socket.fd()); !status.ok())
      return IsCancellation(status) ? status : absl::OkStatus();
    patience -= Now() - start;
  }
}

}  // namespace weft::http::internal
