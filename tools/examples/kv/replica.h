// One server of a replicated, durable key-value store.
//
// The primary gives each change of a key the next version, puts it on its own disk, and then on
// every backup's, before it replies. So any one disk holds all that was acknowledged, and the store
// waits while a replica is down. There is no election.
//
// Threads: a Runtime with one loop.

#ifndef WEFT_TOOLS_EXAMPLES_KV_REPLICA_H_
#define WEFT_TOOLS_EXAMPLES_KV_REPLICA_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "weft/net/tcp.h"
#include "weft/tools/examples/kv/table.h"

namespace kv {

struct ReplicaOptions {
  TableOptions table;
  std::vector<std::string> backups;  // Their addresses, if this is the primary.
};

// Serves until it is cancelled, or its disk fails.
absl::Status RunReplica(weft::net::TcpListener& listener, const ReplicaOptions& options);

}  // namespace kv

#endif  // WEFT_TOOLS_EXAMPLES_KV_REPLICA_H_
