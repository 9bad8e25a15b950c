// echo.proto on gRPC C++, at either end. As a caller it takes the arguments in grpc_work.h.
//
//   grpc_cpp serve PORT [IDENTITY]
//
// The server uses the callback API, and the caller a completion queue on one thread. Both have the
// minimal stack of filters.

#include <grpcpp/grpcpp.h>

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "weft/tools/bench/servers/echo.grpc.pb.h"
#include "weft/tools/bench/servers/grpc_work.h"

namespace weft::bench {
namespace {

using ::bench::Note;
using ::grpc::CallbackServerContext;

class Echo final : public ::bench::Echo::CallbackService {
  ::grpc::ServerUnaryReactor* Say(CallbackServerContext* context, const Note* request,
                                  Note* reply) override {
    reply->set_text(request->text());
    auto* const done = context->DefaultReactor();
    return done->Finish(::grpc::Status::OK), done;
  }
};

class Repeater final : public ::grpc::ServerWriteReactor<Note> {
 public:
  explicit Repeater(const Note* note) : note_(note) { OnWriteDone(true); }

 private:
  // With the hint, gRPC gathers messages into one write, as Weft does.
  void OnWriteDone(bool ok) override {
    ok ? StartWrite(note_, ::grpc::WriteOptions().set_buffer_hint())
       : Finish(::grpc::Status::CANCELLED);
  }
  void OnDone() override { delete this; }

  const Note* note_;
};

class Chatter final : public ::grpc::ServerBidiReactor<Note, Note> {
 public:
  Chatter() { StartRead(&note_); }

 private:
  void OnReadDone(bool ok) override { ok ? StartWrite(&note_) : Finish(::grpc::Status::OK); }
  void OnWriteDone(bool ok) override { ok ? StartRead(&note_) : Finish(::grpc::Status::CANCELLED); }
  void OnDone() override { delete this; }

  Note note_;
};

class Streams final : public ::bench::Streams::CallbackService {
  ::grpc::ServerWriteReactor<Note>* Repeat(CallbackServerContext*, const Note* note) override {
    return new Repeater(note);
  }
  ::grpc::ServerBidiReactor<Note, Note>* Chat(CallbackServerContext*) override {
    return new Chatter;
  }
};

void Serve(const std::string& port, const std::string& identity) {
  ::grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs = {{identity, identity}};
  Echo echo;
  Streams streams;
  ::grpc::ServerBuilder()
      .AddListeningPort("127.0.0.1:" + port, identity.empty() ? ::grpc::InsecureServerCredentials()
                                                              : ::grpc::SslServerCredentials(tls))
      .AddChannelArgument(GRPC_ARG_MINIMAL_STACK, 1)
      .RegisterService(&echo)
      .RegisterService(&streams)
      .BuildAndStart()
      ->Wait();
}

// One of the calls in flight, on a completion queue. Each event on it leads to the next step.
class Caller {
 public:
  Caller(const std::shared_ptr<::grpc::Channel>& channel, ::grpc::CompletionQueue& queue,
         Work& work)
      : echo_(channel), queue_(queue), work_(work) {
    ::bench::Streams::Stub streams(channel);
    if (work.kind == "repeat")
      repeat_ = streams.AsyncRepeat(&context_.emplace(), work.note, &queue, this);
    if (work.kind == "chat") chat_ = streams.AsyncChat(&context_.emplace(), &queue, this);
    if (work.kind == "say") Step();
  }

  void Step() {
    if (!status_.ok()) Work::Fail(status_.error_message());
    if (reading_) work_.Count(reply_);
    reading_ = chat_ == nullptr || writing_;
    writing_ = !reading_;
    if (repeat_ != nullptr) return repeat_->Read(&reply_, this);
    if (chat_ != nullptr)
      return writing_ ? chat_->Write(work_.note, this) : chat_->Read(&reply_, this);
    say_ = nullptr;
    say_ = echo_.AsyncSay(&context_.emplace(), work_.note, &queue_);
    say_->Finish(&reply_, &status_, this);
  }

 private:
  ::bench::Echo::Stub echo_;
  ::grpc::CompletionQueue& queue_;
  Work& work_;
  std::optional<::grpc::ClientContext> context_;
  std::unique_ptr<::grpc::ClientAsyncResponseReader<Note>> say_;
  std::unique_ptr<::grpc::ClientAsyncReader<Note>> repeat_;
  std::unique_ptr<::grpc::ClientAsyncReaderWriter<Note, Note>> chat_;
  bool reading_ = false;
  bool writing_ = false;
  Note reply_;
  ::grpc::Status status_;
};

void KeepCalling(Work& work) {
  ::grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_MINIMAL_STACK, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  const auto channel =
      ::grpc::CreateCustomChannel(work.target,
                                  work.roots.empty() ? ::grpc::InsecureChannelCredentials()
                                                     : ::grpc::SslCredentials({work.roots}),
                                  arguments);
  ::grpc::CompletionQueue queue;
  std::deque<Caller> callers;
  for (int i = 0; i < work.in_flight; ++i) callers.emplace_back(channel, queue, work);
  void* tag = nullptr;
  for (bool ok = false; queue.Next(&tag, &ok) && ok;) static_cast<Caller*>(tag)->Step();
  Work::Fail("a call ended");
}

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) {
  if (argc > 2 && std::string_view(argv[1]) == "serve")
    return weft::bench::Serve(argv[2], argc > 3 ? weft::bench::Contents(argv[3]) : ""), 0;
  weft::bench::Work work(argc, argv);
  weft::bench::KeepCalling(work);
}
