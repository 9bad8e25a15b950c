// Runs unchanged servers and clients on simulated hosts, on one thread and in virtual time. The
// seed decides every order, delay and fault, so a run can be repeated exactly. docs/simulation.md
// says what is modelled. In a test, use "weft/net/sim/for_seeds.h":
//
//   weft::sim::ForSeeds(1000, [](weft::sim::Simulation& sim) {
//     sim.AddHost("db", DatabaseMain);
//     return sim.Run([&] {
//       sim.Partition("test", "db");
//       return ExpectAnError(Query("db:5432"));
//     });
//   });
//
// Threads: one. Faults may be injected before Run, or from any fiber in it. Naming a host that does
// not exist stops the program.
// Lifetime: hosts' functions may borrow whatever outlives the call to Run.

#ifndef WEFT_NET_SIM_SIMULATION_H_
#define WEFT_NET_SIM_SIMULATION_H_

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/coro/runtime.h"
#include "weft/loop/address.h"
#include "weft/loop/sim/world.h"
#include "weft/threadpool/executor.h"

namespace weft::sim {

struct Options {
  Conditions network;
  // In virtual time. Run fails when it passes.
  absl::Duration time_limit = absl::Hours(24);
};

struct HostOptions {
  size_t loops = 1;
  size_t stack_size = kDefaultStackSize;
  // How long each pool job takes, file calls and look-ups (on the slow lane) included. It may be
  // infinite. By default the seed picks up to 1 ms on the fast lane, and 20 ms on the slow.
  // Asking a job to stop does not shorten it.
  std::function<absl::Duration(Lane)> job_time;
};

struct FileFault {
  // One of open, read, write, sync, close, truncate, stat, rename, unlink, mkdir, rmdir, symlink,
  // readlink, list, chmod. Empty means all.
  std::string call;
  // Only for paths that contain this.
  std::string path;
  int error = EIO;
  double probability = 1;
};

class Simulation {
 public:
  // The host that Run's function runs on.
  static constexpr std::string_view kTestHost = "test";

  explicit Simulation(uint64_t seed, const Options& options = {});
  ~Simulation();

  uint64_t seed() const;

  // Adds a host that runs `main` in a Runtime of its own. Other hosts can look it up by `name`. It
  // should listen on 0.0.0.0 or [::]. It may be added during Run.
  void AddHost(std::string_view name, std::function<absl::Status()> main, HostOptions options = {});

  // Gives the hosts a virtual second to start, and runs `test`. It then heals the network, cancels
  // the hosts as SIGTERM would, and waits for them. It fails if `test` or a host's `main` does, if
  // nothing can ever run again, at the time limit, or if anything that is not modelled was used.
  // The last three stop it at once, and the message has a dump of every fiber. Call it once.
  absl::Status Run(absl::FunctionRef<absl::Status()> test, HostOptions options = {});

  // Faults.

  // TCP waits, and times out after 15 minutes. Datagrams are dropped.
  void Partition(std::string_view a, std::string_view b);
  void Heal(std::string_view a, std::string_view b);
  // Delay, and loss and duplication of datagrams.
  void SetLink(std::string_view a, std::string_view b, const Link& link);
  void ResetConnections(std::string_view a, std::string_view b);
  // As a power cut: the host's I/O stops without a word to its peers. Its fibers are then
  // cancelled, through their shields, so that they free what they own. Its `main` may return
  // anything.
  void Crash(std::string_view host);
  // Crashes the host if it is up, and runs its `main` afresh once the old one has ended.
  void Restart(std::string_view host);
  // Adds a rule for the host's file calls. The rules outlast a restart.
  void FailFiles(std::string_view host, FileFault fault);
  void MendFiles(std::string_view host);

  // Looking on.

  // A number below `bound`, from the seed. Programs get theirs from CurrentLoop().host().Random().
  uint64_t Random(uint64_t bound);
  // The host's IPv4 address.
  SocketAddress AddressOf(std::string_view host, uint16_t port) const;
  size_t OpenSockets(std::string_view host) const;
  absl::Duration Elapsed() const;
  // A line for each turn, I/O result, pool job and fault so far. It has sizes, and no payloads.
  std::string Trace() const;

 private:
  class State;

  std::unique_ptr<State> state_;
};

}  // namespace weft::sim

#endif  // WEFT_NET_SIM_SIMULATION_H_
