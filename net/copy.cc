#include "weft/net/copy.h"

#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/event.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/loop/io_buffer.h"

namespace weft::net {
namespace {

// The buffer grows for a connection that proves to carry bulk.
constexpr size_t kFirstCopyBuffer = size_t{4} << 10;
constexpr size_t kLargestCopyBuffer = size_t{128} << 10;
constexpr absl::Duration kLastReply = absl::Seconds(10);

struct Way {
  absl::Status Run() {
    WEFT_RETURN_IF_ERROR(Copy());
    ended.Set();
    // The other way may be stuck on a peer that is itself stuck, writing to this one.
    for (Instant seen = Instant::Never(); !write_error.ok() && seen != last_progress;) {
      seen = last_progress;
      const Timeout timeout(seen + kLastReply);
      const absl::Status status = opposite->ended.Wait();
      if (status.ok() || !timeout.expired()) return status;
    }
    return write_error;
  }

  absl::Status Copy() {
    IoBuffer buffer(kFirstCopyBuffer);
    for (;;) {
      WEFT_ASSIGN_OR_RETURN(const size_t size, from.Read(buffer.span()));
      for (std::string_view rest(buffer.data(), size); !rest.empty();) {
        last_progress = Now();
        const absl::StatusOr<size_t> written = to.WriteSome(rest);
        if (!written.ok()) return Stop(written.status());
        rest.remove_prefix(*written);
        count += *written;
      }
      last_progress = Now();
      // After a failed write has taken a reset's error, a read finds only the end.
      if (size == 0)
        return opposite->write_error.ok() ? Stop(to.CloseWrite()) : opposite->write_error;
      if (size == buffer.size() && size < kLargestCopyBuffer) buffer = IoBuffer(2 * size);
    }
  }

  // A peer that has stopped reading may have sent a last reply, which the other way still carries.
  absl::Status Stop(const absl::Status& status) {
    write_error = status;
    last_progress = Now();
    return absl::OkStatus();
  }

  Stream& from;
  Stream& to;
  uint64_t& count;
  Instant& last_progress;
  absl::Status write_error;
  Way* opposite = nullptr;
  Event ended;
};

}  // namespace

absl::Status CopyBothWays(Stream& a, Stream& b, absl::Duration idle_timeout, CopyCounts* counts) {
  CopyCounts unwanted;
  if (counts == nullptr) counts = &unwanted;
  Instant last_progress = Now();
  Way forth{a, b, counts->a_to_b, last_progress};
  Way back{b, a, counts->b_to_a, last_progress};
  forth.opposite = &back;
  back.opposite = &forth;

  auto watch = [&]() -> absl::Status {
    // Not by the clock, which on a late loop is ahead of the I/O that has been collected.
    for (Instant seen = Instant::Never(); seen != last_progress;) {
      seen = last_progress;
      WEFT_RETURN_IF_ERROR(SleepUntil(seen + idle_timeout));
    }
    return absl::DeadlineExceededError("copy: the connection was idle for too long");
  };
  auto copy = [&] { return All([&] { return forth.Run(); }, [&] { return back.Run(); }); };
  absl::Status status = idle_timeout == absl::InfiniteDuration() ? copy() : Race(copy, watch);
  status.Update(forth.write_error);
  status.Update(back.write_error);
  if (!status.ok()) {
    a.Abort();
    b.Abort();
  }
  return status;
}

}  // namespace weft::net
