// A replicated, durable key-value store. docs/storage.md walks through it.

#include <cstdio>
#include <string>
#include <vector>

#include "weft/coro/cancel.h"
#include "weft/coro/run_main.h"
#include "weft/coro/status.h"
#include "weft/tools/examples/kv/client.h"
#include "weft/tools/examples/kv/replica.h"

namespace {

constexpr char kUsage[] =
    "usage: kv serve ADDRESS DIRECTORY [BACKUP_ADDRESS...]\n"
    "       kv append ADDRESS KEY TEXT\n"
    "       kv get ADDRESS KEY\n";

absl::Status Serve(const std::vector<std::string>& words) {
  WEFT_ASSIGN_OR_RETURN(auto listener, weft::net::TcpListener::Bind(words[1]));
  std::printf("listening on %s\n", listener.address().ToString().c_str());
  std::fflush(stdout);
  return kv::RunReplica(
      listener, {.table = {.directory = words[2]}, .backups = {words.begin() + 3, words.end()}});
}

absl::Status Ask(const std::vector<std::string>& words) {
  const weft::Timeout timeout(absl::Seconds(10));
  kv::Client client(words[1]);
  WEFT_ASSIGN_OR_RETURN(const std::string value, words[0] == "get"
                                                     ? client.Get(words[2])
                                                     : client.Append(words[2], words[3]));
  std::puts(value.c_str());
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() >= 3 && words[0] == "serve")
    return weft::RunMain([&] { return Serve(words); }, {.loops = 1});
  if ((words.size() == 3 && words[0] == "get") || (words.size() == 4 && words[0] == "append"))
    return weft::RunMain([&] { return Ask(words); }, {.loops = 1});
  std::fputs(kUsage, stderr);
  return 2;
}
