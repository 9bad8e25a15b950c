// What gRPC's own tests share.

#ifndef WEFT_NET_GRPC_TESTING_H_
#define WEFT_NET_GRPC_TESTING_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/grpc/channel.h"
#include "weft/net/grpc/notes.weft.h"
#include "weft/net/grpc/server.h"
#include "weft/net/http/server.h"
#include "weft/net/sim/for_seeds.h"
#include "weft/net/tcp.h"

namespace weft::grpc {

using test::Note;
using test::NotesClient;
using ::testing::ElementsAre;
using testing::Forever;
using ::testing::HasSubstr;

inline Note NoteOf(std::string_view text, int count = 0) {
  Note note;
  note.set_text(text);
  if (count != 0) note.set_count(count);
  return note;
}

// Its methods do what their names say, unless a test replaces them.
class Notes final : public test::NotesBase {
 public:
  std::function<absl::Status(ServerCall&, const Note&, Note&)> say =
      [](ServerCall&, const Note& request, Note& reply) {
        reply = request;
        return absl::OkStatus();
      };
  std::function<absl::Status(ServerCall&, const Note&, Writer<Note>&)> list =
      [](ServerCall&, const Note& request, Writer<Note>& replies) {
        for (int i = 0; i < request.count(); ++i)
          WEFT_RETURN_IF_ERROR(replies.Write(NoteOf(request.text(), i)));
        return absl::OkStatus();
      };
  std::function<absl::Status(ServerCall&, Reader<Note>&, Note&)> join =
      [](ServerCall&, Reader<Note>& requests, Note& reply) {
        for (Note note; requests.Read(note).value_or(false);) *reply.mutable_text() += note.text();
        return absl::OkStatus();
      };
  std::function<absl::Status(ServerCall&, Reader<Note>&, Writer<Note>&)> chat =
      [](ServerCall&, Reader<Note>& requests, Writer<Note>& replies) -> absl::Status {
    for (;;) {
      WEFT_ASSIGN_OR_RETURN(const std::optional<Note> note, requests.Read());
      if (!note) return absl::OkStatus();
      WEFT_RETURN_IF_ERROR(replies.Write(*note));
    }
  };

 private:
  absl::Status Say(ServerCall& call, const Note& request, Note& reply) override {
    return say(call, request, reply);
  }
  absl::Status List(ServerCall& call, const Note& request, Writer<Note>& replies) override {
    return list(call, request, replies);
  }
  absl::Status Join(ServerCall& call, Reader<Note>& requests, Note& reply) override {
    return join(call, requests, reply);
  }
  absl::Status Chat(ServerCall& call, Reader<Note>& requests, Writer<Note>& replies) override {
    return chat(call, requests, replies);
  }
};

class SimulatedTest : public ::testing::Test {
 protected:
  SimulatedTest() {
    server_.AddService(notes_);
    serving_.serve.on_error = [this](const absl::Status& error) {
      reported_.emplace_back(error.message());
    };
  }

  absl::Status Serve() {
    WEFT_ASSIGN_OR_RETURN(net::TcpListener listener, net::TcpListener::Bind("0.0.0.0:80"));
    return http::Serve(listener, server_, serving_);
  }

  // Simulates `body` with a client of the host "server".
  void Run(absl::FunctionRef<void(const NotesClient&, sim::Simulation&)> body, uint64_t seeds = 3) {
    sim::ForSeeds(seeds, [&](sim::Simulation& sim) {
      reported_.clear();
      sim.AddHost("server", [this] { return Serve(); }, {.loops = 2});
      return sim.Run(
          [&] {
            body(NotesClient(*Channel::Create("server:80", options_)), sim);
            return absl::OkStatus();
          },
          {.loops = 2});
    });
  }

  Notes notes_;
  Server server_;
  http::ServerOptions serving_;
  ChannelOptions options_;
  std::vector<std::string> reported_;
};

}  // namespace weft::grpc

#endif  // WEFT_NET_GRPC_TESTING_H_
