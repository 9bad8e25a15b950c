#include "weft/net/http/internal/splice.h"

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

bool MaySplice(const File& file, uint64_t size, const Stream& to) {
  const FileHandle handle = file.handle();
  if (size <= kLeastLeft || handle.direct ||
      !(handle.suits_ring || handle.storage == Storage::kMemory))
    return false;
  const auto* const bare = dynamic_cast<const DescriptorStream*>(&to);
  return bare != nullptr && bare->descriptor().kind() == Descriptor::Kind::kTcp &&
         &bare->descriptor().host() == &Host::Kernel();
}

absl::StatusOr<uint64_t> SpliceStart(const File& file, int64_t offset, uint64_t size, Stream& to,
                                     absl::Duration timeout, size_t slice) {
  const Descriptor& socket = static_cast<DescriptorStream&>(to).descriptor();
  Instant deadline = Now() + timeout;
  for (uint64_t done = 0;;) {
    const uint64_t held = MostHeld(socket);
    if (size - done <= held) return done;
    const size_t wanted = std::min(size - done - held, kMostAtOnce);
    const absl::StatusOr<IoResult> sent = Offload([&] {
      return SendPages(file.handle().fd, offset + static_cast<off_t>(done), wanted, socket.fd());
    });
    if (!sent.ok()) {
      WEFT_RETURN_IF_ERROR(BeginWait());
      return done;
    }
    const int error = sent->error();
    if (error == ECONNRESET || error == EPIPE || error == ETIMEDOUT)
      return ErrnoStatus(error, "sendfile", file.path());
    if (error == 0 ? **sent == 0 : error != EAGAIN) return done;
    const size_t more = error == 0 ? **sent : 0;
    if ((done + more) / slice != done / slice) deadline = Now() + timeout;
    done += more;
    if (more == wanted) continue;
    const Timeout limit(deadline);
    WEFT_RETURN_IF_ERROR(WaitWritable(socket.fd()));
  }
}

}  // namespace weft::http::internal
