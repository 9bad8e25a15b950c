#include "weft/tools/examples/kv/client.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/status.h"
#include "weft/net/tcp.h"
#include "weft/tools/examples/kv/entry.h"

namespace kv {

absl::StatusOr<std::string> Call(const std::string& address,
                                 const std::vector<std::string>& request) {
  const std::string line = JoinLine(request) + "\n";
  if (line.size() > kMaxLine) return absl::InvalidArgumentError("the request is too long");
  const weft::Timeout timeout(absl::Seconds(2));
  WEFT_ASSIGN_OR_RETURN(auto stream, weft::net::TcpStream::Connect(address));
  WEFT_RETURN_IF_ERROR(stream.WriteAll(line));
  WEFT_RETURN_IF_ERROR(stream.CloseWrite());
  WEFT_ASSIGN_OR_RETURN(const std::string reply, stream.ReadToEnd(kMaxLine));
  // A server that is killed closes the connection as cleanly as one that has finished.
  const std::vector<std::string> fields = SplitLine(absl::StripSuffix(reply, "\n"));
  if (!reply.ends_with('\n') || fields.size() != 2)
    return absl::UnavailableError(address + " gave no reply");
  if (fields[0] == "ok") return fields[1];
  return fields[0] == "refused" ? absl::InvalidArgumentError(fields[1])
                                : absl::UnavailableError(fields[1]);
}

absl::StatusOr<std::string> Client::Append(const std::string& key, const std::string& text) {
  return Insist({"append", key, text, absl::StrCat(id_), absl::StrCat(++requests_)});
}

absl::StatusOr<std::string> Client::Get(const std::string& key) { return Insist({"get", key}); }

absl::StatusOr<std::string> Client::Insist(const std::vector<std::string>& request) {
  for (absl::Duration pause = absl::Milliseconds(10);;
       pause = std::min(2 * pause, absl::Seconds(1))) {
    absl::StatusOr<std::string> value = Call(primary_, request);
    if (value.ok() || absl::IsInvalidArgument(value.status()) || !weft::Sleep(pause).ok())
      return value;
  }
}

}  // namespace kv
