// Calls echo.proto's services with Weft's client, on one loop. grpc_work.h has its arguments.

#include <ranges>

#include "absl/status/status.h"
#include "weft/coro/patterns.h"
#include "weft/coro/run_main.h"
#include "weft/coro/status.h"
#include "weft/net/grpc/channel.h"
#include "weft/tools/bench/servers/echo.weft.h"
#include "weft/tools/bench/servers/grpc_work.h"

namespace weft::bench {
namespace {

using ::bench::Note;

absl::Status KeepCalling(const grpc::Channel& channel, Work& work) {
  auto read = [&, reply = Note()](grpc::Reader<Note>& replies) mutable -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(const bool more, replies.Read(reply));
    return more ? (work.Count(reply), absl::OkStatus()) : absl::DataLossError("the stream ended");
  };
  if (work.kind == "repeat") {
    return ::bench::StreamsClient(channel).Repeat(work.note,
                                                  [&](grpc::Reader<Note>& replies) -> absl::Status {
                                                    for (;;) WEFT_RETURN_IF_ERROR(read(replies));
                                                  });
  }
  if (work.kind == "chat") {
    return ::bench::StreamsClient(channel).Chat(
        [&](grpc::Reader<Note>& replies, grpc::Writer<Note>& requests) -> absl::Status {
          for (;;) {
            WEFT_RETURN_IF_ERROR(requests.Write(work.note));
            WEFT_RETURN_IF_ERROR(read(replies));
          }
        });
  }
  for (const ::bench::EchoClient client(channel);;) {
    WEFT_ASSIGN_OR_RETURN(const Note reply, client.Say(work.note));
    work.Count(reply);
  }
}

absl::Status Main(Work& work) {
  grpc::ChannelOptions options;
  if (!work.roots.empty()) options.tls = {.roots = work.roots};
  WEFT_ASSIGN_OR_RETURN(const auto channel, grpc::Channel::Create(work.target, options));
  return ForEach(std::views::iota(0, work.in_flight),
                 {.limit = static_cast<size_t>(work.in_flight)},
                 [&](int) { return KeepCalling(channel, work); });
}

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) {
  weft::bench::Work work(argc, argv);
  return weft::RunMain([&] { return weft::bench::Main(work); }, {.loops = 1});
}
