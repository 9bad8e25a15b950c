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

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/coro/runtime.h"
#include "weft/loop/address.h"
#include "weft/loop/sim/world.h"
#include "weft/net/sim/options.h"
#include "weft/threadpool/executor.h"

namespace weft::sim {

namespace internal {
class Engine;
class Trial;
}  // namespace internal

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
  // the hosts as SIGTERM would, and waits for them. It fails if `test` or a host's `main` does (but
  // see `restart_on_error`), if nothing can ever run again, at the time limit, or if anything that
  // is not modelled was used. The last three stop it at once, and the message has a dump of every
  // fiber. Call it once.
  absl::Status Run(absl::FunctionRef<absl::Status()> test, HostOptions options = {});

  // Runs `work` under this seed's own mix of faults. When it returns, all of them heal, hosts that
  // are down restart, and a virtual second passes, so that the test can check for progress. A host
  // that exits with the error that a fault of its disk gave it is excused, and restarted. Call
  // it inside Run, one at a time. Healing puts a link, clock or disk back as it was before the
  // fault.
  absl::Status WithFaults(absl::FunctionRef<absl::Status()> work, const FaultMix& mix = {});

  // As Run, with `work` in WithFaults and then `check`. The hosts get no quiet second, so their
  // first start meets faults too, and `work` must allow for a host that is not listening yet.
  absl::Status RunWithFaults(absl::FunctionRef<absl::Status()> work,
                             absl::FunctionRef<absl::Status()> check, const FaultMix& mix = {},
                             HostOptions options = {});

  // Faults of the test's own choosing. While a failure is being shrunk, some are left out.

  // TCP waits, and times out after 15 minutes. Datagrams are dropped.
  void Partition(std::string_view a, std::string_view b);
  // Only what `from` sends is held up. TCP the other way stalls soon, for want of acknowledgements.
  void PartitionOneWay(std::string_view from, std::string_view to);
  // In both directions.
  void Heal(std::string_view a, std::string_view b);
  // Delay, and loss and duplication of datagrams. A host's link to itself has none.
  void SetLink(std::string_view a, std::string_view b, const Link& link);
  void ResetConnections(std::string_view a, std::string_view b);

  // A power cut: the host's I/O stops without a word to its peers, and the seed decides what
  // becomes of all that its disk has not synced. Its fibers are then cancelled, through their
  // shields, so that they free what they own. Its `main` may return anything.
  void Crash(std::string_view host);
  // The same, just before the host's `count`th file call from now, counting from 1. The calls
  // inside one such as ReplaceFile count one by one.
  void CrashAtFileCall(std::string_view host, uint64_t count);
  // As SIGKILL: only the process ends. Its sockets are closed, and the page cache keeps its writes.
  void Kill(std::string_view host);
  // Runs its `main` afresh once the old one has ended. It first crashes the host, unless that has
  // crashed or been killed already.
  void Restart(std::string_view host);
  // As SIGSTOP and SIGCONT: its fibers and timers stand still, while its kernel and clocks go on.
  void Pause(std::string_view host);
  void Resume(std::string_view host);

  // These change the host's wall clock, and outlast a restart. A `rate` of 1.01 runs 1% fast.
  void JumpClock(std::string_view host, absl::Duration by);
  void SkewClock(std::string_view host, double rate);

  // Adds a rule for the host's file calls. The rules outlast a restart. A sync that fails may lose
  // what it was to write, for good.
  void FailFiles(std::string_view host, FileFault fault);
  void MendFiles(std::string_view host);
  // To make the disk full or slow.
  void SetDisk(std::string_view host, const DiskOptions& disk);

  // A host's files, as its program would see them now. These take no time and meet no fault, and
  // also work before and after Run.

  absl::StatusOr<std::string> ReadFile(std::string_view host, std::string_view path) const;
  absl::StatusOr<std::vector<DirectoryEntry>> ListDirectory(std::string_view host,
                                                            std::string_view path) const;
  // Makes any missing directories, and leaves it all synced.
  absl::Status WriteFile(std::string_view host, std::string_view path, std::string_view contents);

  // Looking on.

  // A number below `bound`, from the seed. Programs get theirs from CurrentLoop().host().Random().
  uint64_t Random(uint64_t bound);
  // The host's IPv4 address.
  SocketAddress AddressOf(std::string_view host, uint16_t port) const;
  size_t OpenSockets(std::string_view host) const;
  // Whether its `main` is running, even if paused, and how often that has been started.
  bool IsUp(std::string_view host) const;
  size_t Starts(std::string_view host) const;
  // How often a host's `main` has failed and been restarted, because of an error that WithFaults or
  // weft::InjectedFailure gave it.
  size_t ExcusedExits() const;
  absl::Duration Elapsed() const;
  // ForSeeds fails unless some seed reaches weft::Sometimes with this name, and true.
  void MustReach(std::string_view state);
  // A line for each I/O result, file call, pool job, fault and WEFT_TRACE so far. It has sizes, and
  // no payloads.
  std::string Trace() const;
  // The same as JSON that Perfetto opens, with a process for each host and a thread for each fiber.
  std::string Timeline() const;

 private:
  friend class internal::Trial;

  explicit Simulation(std::unique_ptr<internal::Engine> engine);

  std::unique_ptr<internal::Engine> engine_;
};

}  // namespace weft::sim

#endif  // WEFT_NET_SIM_SIMULATION_H_
