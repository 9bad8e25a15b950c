// The settings of a simulation, its hosts and its faults. Plain values.

#ifndef WEFT_NET_SIM_OPTIONS_H_
#define WEFT_NET_SIM_OPTIONS_H_

#include <cerrno>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "weft/coro/stack.h"
#include "weft/loop/sim/world.h"
#include "weft/threadpool/executor.h"

namespace weft::sim {

struct Options {
  Conditions network;
  // In virtual time. Run fails when it passes.
  absl::Duration time_limit = absl::Hours(24);
};

struct DiskOptions {
  bool operator==(const DiskOptions&) const = default;

  // For what the host writes, in pages of 4 KiB. Past it, writes fail with ENOSPC.
  int64_t capacity = int64_t{4} << 30;
  // Each file call's time is drawn from this range. A sync takes ten times as long. A maximum
  // below the minimum counts as that.
  absl::Duration min_latency = absl::Microseconds(10);
  absl::Duration max_latency = absl::Microseconds(300);
};

struct HostOptions {
  size_t loops = 1;
  size_t stack_size = kDefaultStackSize;
  // How long each pool job takes, file calls and look-ups (on the slow lane) included. It may be
  // infinite. By default the seed picks up to 1 ms on the fast lane, and 20 ms on the slow.
  // Asking a job to stop does not shorten it. If this is set, the disk's own latency is 0 by
  // default.
  std::function<absl::Duration(Lane)> job_time;
  DiskOptions disk;
  // If `main` fails, it is run again within a second, however often: check that the host does its
  // work. Otherwise the run fails. After Kill or Crash, only Restart runs it.
  bool restart_on_error = false;
};

struct FileFault {
  // One of open, read, write, sync, close, truncate, stat, rename, unlink, mkdir, rmdir, symlink,
  // readlink, list, chmod, link, lock, allocate. Empty means all.
  std::string call;
  // Only for paths that contain this. The new file of a ReplaceFile has the path that it replaces.
  std::string path;
  int error = EIO;
  double probability = 1;
};

// What Simulation::WithFaults chooses from. Each seed takes some of the kinds, at a pace of its
// own.
struct FaultMix {
  bool power_cuts = true;  // Of one host or all, at any moment or just before a file call.
  bool kills = true;       // Of the process alone.
  bool pauses = true;
  bool partitions = true;   // Of a pair or a lone host, one way or both.
  bool resets = true;       // Of the connections between a pair.
  bool bad_links = true;    // Slow, and losing and doubling datagrams.
  bool clocks = true;       // A wall clock jumps by up to a day, or runs up to 10% fast or slow.
  bool disk_errors = true;  // EIO from one call.
  bool full_disks = true;
  bool slow_disks = true;
  // How long one fault can last.
  absl::Duration longest = absl::Seconds(10);
  // The hosts that suffer them. Empty means all. The test's own has only faults of the network.
  std::vector<std::string> hosts;
};

}  // namespace weft::sim

#endif  // WEFT_NET_SIM_OPTIONS_H_
