// Sequences of operations, timers and tasks on a real loop, over loopback TCP. Whatever the order,
// each completes once and only in a turn, no byte is lost or repeated, and nothing stopped runs.

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "weft/loop/loop.h"
#include "weft/loop/socket.h"
#include "weft/loop/timer.h"
#include "weft/tools/fuzz/fuzz.h"

namespace weft {
namespace {

constexpr size_t kPeriod = 251;
constexpr size_t kLargest = 40'000;

// The next `size` bytes of any stream that has carried `offset`.
std::string_view BytesAt(size_t offset, size_t size) {
  static const auto pattern = [] {
    std::array<char, kLargest + kPeriod> bytes;
    for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i % kPeriod);
    return bytes;
  }();
  return {&pattern[offset % kPeriod], size};
}

struct Pending {
  Operation operation;
  bool started = false;
  bool cancelled = false;
};

struct End {
  Descriptor socket;
  End* peer = nullptr;
  Pending read, write, close;
  bool closed = false;
  size_t sent = 0;
  size_t received = 0;
  std::array<char, kLargest> buffer;
};

struct Alarm {
  Timer timer;
  Task task;
  bool timer_set = false;
  bool task_queued = false;
};

class Session {
 public:
  Session(Loop& loop, fuzz::Input& input) : loop_(loop), input_(input) {
    for (size_t i = 0; i < ends_.size(); i += 2) Connect(ends_[i], ends_[i + 1]);
  }

  void Run() {
    while (!input_.empty()) Step(false);
    for (End& end : ends_) Cancel(end.write);
    for (End& end : ends_) {
      while (end.write.started) Turn(true);
    }
    // Everything that was reported as sent arrives.
    for (End& end : ends_) {
      while (!end.closed && !end.peer->closed && end.received < end.peer->sent) {
        Read(end, kLargest);
        Turn(true);
      }
    }
    for (End& end : ends_) Close(end);
    for (Alarm& alarm : alarms_) alarm.timer.Stop();
    while (Turn(true)) {
    }
    for (End& end : ends_) {
      WEFT_FUZZ_CHECK(!end.read.started && !end.close.started && !end.socket.is_open());
      WEFT_FUZZ_CHECK(end.received <= end.peer->sent);
    }
    for (Alarm& alarm : alarms_) WEFT_FUZZ_CHECK(!alarm.task_queued);
  }

 private:
  void Connect(End& near, End& far) {
    static Descriptor* const listener =
        new Descriptor(*Listen(loop_.host(), *SocketAddress::Parse("127.0.0.1:0")));
    const SocketAddress address = *LocalAddress(*listener);
    near.socket = *OpenSocket(loop_.host(), AF_INET, SOCK_STREAM);
    auto succeeds = [](IoResult result) { WEFT_FUZZ_CHECK(result.ok()); };
    loop_.Start(near.write.operation, IoRequest::Connect(near.socket, address), succeeds);
    loop_.Start(far.read.operation, IoRequest::Accept(*listener, far.socket), succeeds);
    loop_.Run();
    near.peer = &far;
    far.peer = &near;
    for (End* end : {&near, &far}) {
      WEFT_FUZZ_CHECK(ResetOnClose(end->socket) == 0);
      WEFT_FUZZ_CHECK(SetOption(end->socket, SOL_SOCKET, SO_SNDBUF, 65536) == 0);
    }
  }

  void Step(bool in_callback) {
    End& end = ends_[input_.Below(ends_.size())];
    Alarm& alarm = alarms_[(&end - ends_.data()) % alarms_.size()];
    const size_t action = input_.Below(16);
    if (action < 4) Read(end, Size());
    if (action >= 4 && action < 8) Write(end, Size());
    if (action == 8) Cancel(input_.Below(2) == 0 ? end.read : end.write);
    if (action == 9 && input_.Below(4) == 0) Close(end);
    if (action == 10) SetTimer(alarm, input_.Below(3));
    if (action == 11) SetTask(alarm, input_.Below(3));
    if (action >= 12 && !in_callback) Turn(false);
  }

  size_t Size() { return std::array<size_t, 4>{1, 100, 16'000, kLargest}[input_.Below(4)]; }

  bool Turn(bool may_sleep) {
    may_call_back_ = true;
    const bool more = may_sleep ? loop_.RunOnce() : loop_.RunNoWait();
    may_call_back_ = false;
    return more;
  }

  // Callbacks take steps too.
  void CalledBack(bool& was_due) {
    WEFT_FUZZ_CHECK(may_call_back_ && std::exchange(was_due, false));
    may_call_back_ = false;
    if (input_.Below(2) == 1) Step(true);
    may_call_back_ = true;
  }

  void CheckError(const End& end, const Pending& pending, int error) {
    if (error == ECANCELED) WEFT_FUZZ_CHECK(pending.cancelled || end.closed);
    if (error == EBADF) WEFT_FUZZ_CHECK(end.closed);
    if (error != 0 && error != ECANCELED && error != EBADF) {
      WEFT_FUZZ_CHECK(end.peer->closed && (error == ECONNRESET || error == EPIPE));
    }
  }

  static bool Begin(Pending& pending) {
    WEFT_FUZZ_CHECK(pending.operation.pending() == pending.started);
    if (std::exchange(pending.started, true)) return false;
    pending.cancelled = false;
    return true;
  }

  void Read(End& end, size_t size) {
    if (!Begin(end.read)) return;
    loop_.Start(end.read.operation, IoRequest::Read(end.socket, {end.buffer.data(), size}),
                [this, &end](IoResult got) {
                  CheckError(end, end.read, got.error());
                  // Every close here is a reset, so no stream may seem to end cleanly.
                  WEFT_FUZZ_CHECK(!got.ok() || *got > 0);
                  if (got.ok()) {
                    WEFT_FUZZ_CHECK(BytesAt(end.received, *got) ==
                                    std::string_view(end.buffer.data(), *got));
                    end.received += *got;
                  }
                  CalledBack(end.read.started);
                });
  }

  void Write(End& end, size_t size) {
    if (!Begin(end.write)) return;
    loop_.Start(end.write.operation, IoRequest::Write(end.socket, BytesAt(end.sent, size)),
                [this, &end, size](IoResult put) {
                  CheckError(end, end.write, put.error());
                  WEFT_FUZZ_CHECK(!put.ok() || (*put > 0 && *put <= size));
                  if (put.ok()) end.sent += *put;
                  CalledBack(end.write.started);
                });
  }

  void Cancel(Pending& pending) {
    pending.cancelled = true;
    loop_.Cancel(pending.operation);
  }

  void Close(End& end) {
    if (std::exchange(end.closed, true) || !Begin(end.close)) return;
    loop_.Start(end.close.operation, IoRequest::Close(end.socket), [this, &end](IoResult result) {
      WEFT_FUZZ_CHECK(result.ok() && !end.socket.is_open());
      CalledBack(end.close.started);
    });
  }

  void SetTimer(Alarm& alarm, size_t how) {
    WEFT_FUZZ_CHECK(alarm.timer.active() == alarm.timer_set);
    alarm.timer_set = how > 0;
    if (how == 0) return alarm.timer.Stop();
    const Instant due = loop_.Now() + absl::Microseconds(how == 1 ? 0 : 50);
    alarm.timer.StartAt(loop_, due, [this, &alarm, due] {
      WEFT_FUZZ_CHECK(loop_.Now() >= due);
      CalledBack(alarm.timer_set);
    });
  }

  void SetTask(Alarm& alarm, size_t how) {
    WEFT_FUZZ_CHECK(loop_.Withdraw(alarm.task) == alarm.task_queued);
    alarm.task_queued = how > 0;
    auto run = [this, &alarm] { CalledBack(alarm.task_queued); };
    if (how == 1) loop_.Post(alarm.task, run);
    if (how == 2) loop_.Defer(alarm.task, run);
  }

  Loop& loop_;
  fuzz::Input& input_;
  std::array<End, 6> ends_;
  std::array<Alarm, 3> alarms_;
  bool may_call_back_ = false;
};

}  // namespace
}  // namespace weft

WEFT_FUZZ(input) {
  // The kernel frees a ring slowly, so these serve every input. The last one overflows.
  static const std::array loops = {
      weft::Loop::Create({.backend = weft::BackendKind::kEpoll})->release(),
      weft::Loop::Create()->release(), weft::Loop::Create({.ring_entries = 2})->release()};
  weft::Loop& loop = *loops[input.Below(loops.size())];
  std::make_unique<weft::Session>(loop, input)->Run();
}
