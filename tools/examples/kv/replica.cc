#include "weft/tools/examples/kv/replica.h"

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/probes.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/net/serve.h"
#include "weft/tools/examples/kv/client.h"

namespace kv {
namespace {

// Escaping can make a byte five times as long, by the time that it is in a request to a backup.
constexpr size_t kMaxEntry = kMaxLine / 8;

class Replica {
 public:
  Replica(Table& table, const ReplicaOptions& options) : table_(table), options_(options) {}

  absl::Status Handle(weft::net::TcpStream& stream) {
    const weft::Timeout timeout(absl::Seconds(5));
    WEFT_ASSIGN_OR_RETURN(const std::string line, stream.ReadToEnd(kMaxLine));
    if (!line.ends_with('\n')) return absl::OkStatus();  // The client died midway.
    const absl::StatusOr<std::string> value = Answer(SplitLine(absl::StripSuffix(line, "\n")));
    const char* const kind = value.ok()                                ? "ok"
                             : absl::IsInvalidArgument(value.status()) ? "refused"
                                                                       : "failed";
    return stream.WriteAll(JoinLine({kind, value.value_or(std::string(value.status().message()))}) +
                           "\n");
  }

 private:
  absl::StatusOr<std::string> Answer(const std::vector<std::string>& request) {
    uint64_t client = 0;
    uint64_t number = 0;
    if (request.size() == 5 && request[0] == "append" && absl::SimpleAtoi(request[3], &client) &&
        absl::SimpleAtoi(request[4], &number)) {
      return Append(request[1], request[2], client, number);
    }
    if (request.size() == 2 && request[0] == "get") return Publish(table_.Get(request[1]));
    if (request.size() == 2 && request[0] == "store") {
      if (const std::optional<Entry> entry = Entry::Parse(request[1])) return Store(*entry);
    }
    return absl::InvalidArgumentError("the request is not understood");
  }

  absl::StatusOr<std::string> Append(const std::string& key, const std::string& text,
                                     uint64_t client, uint64_t number) {
    Entry entry = table_.Get(key);
    const bool repeated = number <= entry.last_requests[client];
    weft::Sometimes("a retry is recognised", repeated);
    if (!repeated || options_.table.bug == Bug::kRepeatOnRetry) {
      entry.value += text;
      entry.last_requests[client] = number;
      ++entry.version;
      if (entry.ToLine().size() > kMaxEntry)
        return absl::InvalidArgumentError("the value would be too long");
      table_.Put(entry);
    }
    return Publish(entry);
  }

  // A backup's part. Requests can overtake each other, and the version tells which is the later.
  absl::StatusOr<std::string> Store(const Entry& entry) {
    if (entry.version > table_.Get(entry.key).version) table_.Put(entry);
    WEFT_RETURN_IF_ERROR(table_.Commit());
    return "";
  }

  // Reads do this too, as the append that made the entry may not have got this far.
  absl::StatusOr<std::string> Publish(const Entry& entry) {
    WEFT_RETURN_IF_ERROR(table_.Commit());
    WEFT_RETURN_IF_ERROR(weft::WithScope([&](weft::Scope& scope) {
      for (const std::string& backup : options_.backups)
        WEFT_RETURN_IF_ERROR(scope.Spawn(
            {.name = backup}, [&] { return Call(backup, {"store", entry.ToLine()}).status(); }));
      return absl::OkStatus();
    }));
    return entry.value;
  }

  Table& table_;
  const ReplicaOptions& options_;
};

}  // namespace

absl::Status RunReplica(weft::net::TcpListener& listener, const ReplicaOptions& options) {
  Table table(options.table);
  WEFT_RETURN_IF_ERROR(table.Open());
  Replica replica(table, options);
  auto handle = [&](weft::net::TcpStream& stream) {
    // A client that has gone, or is too slow, tries again.
    if (const absl::Status status = replica.Handle(stream); !status.ok())
      WEFT_TRACE("gave up: ", status.message());
    return absl::OkStatus();
  };
  return weft::Race([&] { return table.WaitUntilBroken(); },
                    [&] { return weft::net::Serve(listener, handle); });
}

}  // namespace kv
