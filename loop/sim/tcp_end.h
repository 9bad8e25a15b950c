// One end of a simulated TCP connection. Packets arrive once and in order. Those that cannot get
// through wait, as if they were being sent again, until they can or the connection times out.

#ifndef WEFT_LOOP_SIM_TCP_END_H_
#define WEFT_LOOP_SIM_TCP_END_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "weft/loop/address.h"
#include "weft/loop/callback.h"
#include "weft/loop/result.h"
#include "weft/loop/sim/world.h"

namespace weft::sim {

// What socket options choose.
struct TcpSettings {
  bool operator==(const TcpSettings&) const = default;

  absl::Duration probe_after = absl::InfiniteDuration();
  absl::Duration probe_patience;
  absl::Duration user_timeout = absl::InfiniteDuration();
  // A sender's and its receiver's together bound the bytes that are on the way or unread.
  size_t send_buffer = size_t{128} << 10;
  size_t receive_buffer = size_t{128} << 10;
};

// Calls that would have to wait give EAGAIN, and `on_change` says when to try again.
class TcpEnd : public std::enable_shared_from_this<TcpEnd> {
 public:
  TcpEnd(World& world, Machine& machine, Machine& remote, const SocketAddress& local,
         const SocketAddress& peer)
      : world_(world), machine_(machine), remote_(remote), local_(local), peer_(peer) {}

  const Machine& remote() const { return remote_; }
  const SocketAddress& local() const { return local_; }
  const SocketAddress& peer() const { return peer_; }
  size_t undelivered() const { return in_flight_; }
  bool failed() const { return state_ == State::kFailed; }
  bool got_fin() const { return got_fin_; }
  bool has_input() const { return unread() > 0 || got_fin_ || state_ == State::kFailed; }

  // Call it again until it stops giving EAGAIN.
  int Connect();
  IoResult Read(std::span<char> buffer);
  IoResult Write(std::string_view bytes);
  int Shutdown();
  void Configure(const TcpSettings& settings);
  void Close(bool reset);
  // As if a reset had arrived. The other end is sent one too.
  void Reset();
  // The machine has gone, without a word.
  void Vanish();

  Callback<> on_change;

 private:
  enum class State : uint8_t { kNew, kConnecting, kOpen, kFailed, kClosed };
  enum class Type : uint8_t { kSyn, kSynAck, kData, kFin, kReset, kProbe };
  struct Packet {
    Type type;
    Instant due;
    std::string data;
  };

  size_t unread() const { return received_.size() - read_at_; }
  void SetOther(TcpEnd& other) { other_ = (other_end_ = &other)->weak_from_this(); }
  // Without the atomic steps of locking it, which show in a seed's time.
  TcpEnd* Other() const { return other_.expired() ? nullptr : other_end_; }
  void Changed() const;
  void Send(Type type, std::string_view data = {});
  void ScheduleDelivery(absl::Duration delay);
  void Deliver();
  void Stall();
  void OpenWindow();
  absl::Duration PatienceFor(Type type) const;
  void GiveUpAt(Instant time, const uint64_t& epoch);
  void AwaitAcknowledgement();
  void ScheduleProbe();
  bool DeliverSyn();
  void Receive(const Packet& packet);
  void Bounce();
  void Fail(int error);
  void DropOutbox();

  World& world_;
  Machine& machine_;
  Machine& remote_;
  const uint64_t boot_ = machine_.boots;
  const SocketAddress local_;
  const SocketAddress peer_;
  std::weak_ptr<TcpEnd> other_;
  TcpEnd* other_end_ = nullptr;
  State state_ = State::kNew;
  int error_ = 0;  // Reported once.
  bool sent_fin_ = false;
  bool got_fin_ = false;
  std::string received_;
  size_t read_at_ = 0;
  std::deque<Packet> outbox_;
  size_t in_flight_ = 0;
  uint64_t epoch_ = 0;  // Raised to disown the events that were scheduled for the outbox.
  int syn_attempts_ = 0;
  uint64_t probe_epoch_ = 0;
  TcpSettings settings_;
  bool stalled_ = false;
  size_t unacknowledged_ = 0;  // Bytes that have arrived while nothing can come back.
  uint64_t acknowledgements_ = 0;
  bool window_shut_ = false;
  uint64_t window_openings_ = 0;
};

}  // namespace weft::sim

#endif  // WEFT_LOOP_SIM_TCP_END_H_
