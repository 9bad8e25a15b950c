// A simulated machine's kernel, as one process sees it: its TCP and UDP sockets.
//
// Lifetime: make it with std::make_shared. It keeps itself and its world alive while any socket is
// open.

#ifndef WEFT_LOOP_SIM_SIM_HOST_H_
#define WEFT_LOOP_SIM_SIM_HOST_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string_view>

#include "weft/loop/callback.h"
#include "weft/loop/host.h"
#include "weft/loop/operation.h"
#include "weft/loop/sim/world.h"

namespace weft::sim {

class TcpEnd;

class SimHost final : public Host, public std::enable_shared_from_this<SimHost> {
 public:
  // Brings `machine` up, or takes over from the host that has it.
  SimHost(std::shared_ptr<World> world, Machine& machine);
  ~SimHost() override;

  World& world() const { return *world_; }
  Machine& machine() const { return machine_; }
  size_t open_sockets() const { return sockets_.size(); }
  bool crashed() const { return machine_.host != this; }

  // Takes the machine down. Nothing more is sent, and every operation gives ECANCELED.
  void Crash();
  // Ends the process, whose sockets are closed as by the kernel. Its operations give ECANCELED. The
  // machine stays up for as long as the host that this returns does.
  std::shared_ptr<SimHost> Kill();
  void ResetConnectionsTo(const Machine& remote);

  // For the back end. Attempt gives EAGAIN if the request has to wait; `retry`, if set, is then
  // called whenever it is worth another try.
  IoResult Attempt(const IoRequest& request);
  void SetRetry(const IoRequest& request, Callback<> retry);
  // For the trace.
  void NoteStart(const IoRequest& request);
  void NoteResult(const IoRequest& request, IoResult result);

  // For the network. Gives 0, EAGAIN if the backlog is full, or ECONNREFUSED.
  int OfferConnection(const std::shared_ptr<TcpEnd>& end);

  Result<int> Socket(int family, int type) override;
  int Bind(int fd, const SocketAddress& address) override;
  int Listen(int fd, int backlog) override;
  int Shutdown(int fd, int how) override;
  int Close(int fd) override;
  int SetOption(int fd, int level, int name, const void* value, socklen_t size) override;
  int GetOption(int fd, int level, int name, void* value, socklen_t size) override;
  Result<SocketAddress> LocalAddress(int fd) override;
  Result<SocketAddress> PeerAddress(int fd) override;
  size_t Undelivered(int fd) override;
  bool HasInput(int fd) override;
  PeerState StateOfPeer(int fd) override;
  int AllowReal(std::string_view what) override { return world_->Unsupported(machine_, what); }
  absl::Time WallTime() override { return machine_.WallTimeAt(world_->now()); }
  uint64_t Random() override { return world_->choices().Bits(Concern::kProgram); }

 private:
  struct State;
  struct Datagram;

  State* Find(int fd);
  State* BoundTo(int type, const SocketAddress& destination);
  int BindTo(State& socket, const SocketAddress& address);
  Result<SocketAddress> SourceFor(State& socket, const SocketAddress& destination);
  void Attach(State& socket, std::shared_ptr<TcpEnd> end);
  IoResult AttemptOnStream(State& socket, const IoRequest& request);
  IoResult Accept(State& listener, const IoRequest& request);
  IoResult Connect(State& socket, const SocketAddress& to);

  // In socket_options.cc.
  static void ApplyOptions(State& socket);

  // In udp.cc.
  IoResult AttemptOnDatagram(State& socket, const IoRequest& request);
  IoResult SendDatagram(State& socket, std::string_view bytes, SocketAddress to);
  static void Transmit(World& world, Machine& from, Machine& to, const SocketAddress& destination,
                       const Datagram& datagram);

  const std::shared_ptr<World> world_;
  Machine& machine_;
  std::map<int, std::unique_ptr<State>> sockets_;
  // Far above any real descriptor, so that a system call on one fails instead of hitting another.
  int next_fd_ = 1 << 30;
  std::shared_ptr<SimHost> self_;
};

}  // namespace weft::sim

#endif  // WEFT_LOOP_SIM_SIM_HOST_H_
