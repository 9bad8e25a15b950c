// gRPC's interop cases, each way between Weft and gRPC C++.

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/offload.h"
#include "weft/coro/patterns.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/testing/process_state.h"
#include "weft/net/grpc/channel.h"
#include "weft/net/grpc/server.h"
#include "weft/net/http/tls_server.h"
#include "weft/net/tls/certificates.h"
#include "weft/tools/interop/grpc_cases.h"
#include "weft/tools/interop/grpc_testing.weft.h"
#include "weft/tools/testing/program.h"

namespace weft::interop {
namespace {

using grpc::Reader;
using grpc::RequestWriter;
using grpc::ServerCall;
using grpc::Writer;

class OwnService final : public proto::TestServiceBase {
  static absl::Status Asked(const proto::EchoStatus& status) {
    return {static_cast<absl::StatusCode>(status.code()), status.message()};
  }

  absl::Status EmptyCall(ServerCall&, const proto::Empty&, proto::Empty&) override {
    return absl::OkStatus();
  }

  absl::Status UnaryCall(ServerCall& call, const proto::SimpleRequest& request,
                         proto::Response& reply) override {
    if (request.expect_compressed().value() && !call.was_compressed())
      return absl::InvalidArgumentError("not compressed");
    call.set_compress(request.response_compressed().value());
    reply = ResponseOf(request.response_size());
    return Asked(request.response_status());
  }

  absl::Status StreamingInputCall(ServerCall&, Reader<proto::InputRequest>& requests,
                                  proto::InputResponse& reply) override {
    for (;;) {
      WEFT_ASSIGN_OR_RETURN(const auto request, requests.Read());
      if (!request) return absl::OkStatus();
      if (request->expect_compressed().value() != requests.was_compressed())
        return absl::InvalidArgumentError("not as expected");
      reply.set_aggregated_payload_size(reply.aggregated_payload_size() +
                                        static_cast<int>(request->payload().body().size()));
    }
  }

  absl::Status StreamingOutputCall(ServerCall& call, const proto::OutputRequest& request,
                                   Writer<proto::Response>& replies) override {
    call.set_compress(true);
    for (const auto& each : request.response_parameters())
      WEFT_RETURN_IF_ERROR(
          replies.Write(ResponseOf(each.size()), {.may_compress = each.compressed().value()}));
    return Asked(request.response_status());
  }

  absl::Status FullDuplexCall(ServerCall& call, Reader<proto::OutputRequest>& requests,
                              Writer<proto::Response>& replies) override {
    for (;;) {
      WEFT_ASSIGN_OR_RETURN(const auto request, requests.Read());
      if (!request) return absl::OkStatus();
      WEFT_RETURN_IF_ERROR(StreamingOutputCall(call, *request, replies));
    }
  }
};

absl::Status EchoMetadata(ServerCall& call, absl::FunctionRef<absl::Status()> next) {
  if (const auto value = call.metadata().Get(kEchoInitial))
    call.reply_metadata().Add(kEchoInitial, *value);
  if (const auto value = call.metadata().Get(kEchoTrailing))
    call.trailing_metadata().Add(kEchoTrailing, *value);
  return next();
}

absl::Status Make(const Case& test, const grpc::Channel& channel, const grpc::CallOptions& options,
                  std::string& seen) {
  const proto::TestServiceClient client(channel);
  const CancelHandle cancel;
  const CancelOn block(cancel);
  const Timeout timeout(test.twist == Twist::kDeadline ? absl::Milliseconds(1)
                                                       : absl::InfiniteDuration());
  auto read = [&](Reader<proto::Response>& replies, int most = 99) -> absl::Status {
    for (; most > 0; --most) {
      WEFT_ASSIGN_OR_RETURN(const auto reply, replies.Read());
      if (!reply) break;
      seen += Describe(*reply, replies.was_compressed());
    }
    return absl::OkStatus();
  };
  switch (test.method) {
    case Method::kEmpty:
      return client.EmptyCall({}).status();
    case Method::kUnimplemented:
      return client.UnimplementedCall({}).status();
    case Method::kNoService:
      return proto::UnimplementedServiceClient(channel).UnimplementedCall({}).status();
    case Method::kUnary: {
      WEFT_ASSIGN_OR_RETURN(
          const auto reply,
          client.UnaryCall(test.RequestFor<proto::SimpleRequest>(test.steps[0]), options));
      return seen += Describe(reply, options.reply->was_compressed), absl::OkStatus();
    }
    case Method::kInput: {
      auto write = [&](RequestWriter<proto::InputRequest>& requests) {
        for (const Step& step : test.steps)
          WEFT_RETURN_IF_ERROR(requests.Write(test.RequestFor<proto::InputRequest>(step),
                                              {.may_compress = step.compress}));
        if (test.twist == Twist::kCancel) cancel.Cancel();
        return absl::OkStatus();
      };
      WEFT_ASSIGN_OR_RETURN(const auto sum, client.StreamingInputCall(write, options));
      return seen += absl::StrCat(sum.aggregated_payload_size(), " "), absl::OkStatus();
    }
    case Method::kOutput:
      return client.StreamingOutputCall(test.RequestFor<proto::OutputRequest>({}), read, options);
    case Method::kDuplex:
      break;
  }
  auto talk = [&](Reader<proto::Response>& replies, RequestWriter<proto::OutputRequest>& requests) {
    for (const Step& step : test.steps) {
      WEFT_RETURN_IF_ERROR(requests.Write(test.RequestFor<proto::OutputRequest>(step)));
      WEFT_RETURN_IF_ERROR(read(replies, 1));
    }
    if (test.twist == Twist::kCancel) cancel.Cancel();
    WEFT_RETURN_IF_ERROR(requests.Close());
    return read(replies);
  };
  return client.FullDuplexCall(talk, options);
}

std::string RunCase(const Case& test, const grpc::Channel& channel) {
  grpc::ReplyInfo info;
  grpc::CallOptions options{.reply = &info, .compress = test.compresses()};
  if (test.twist == Twist::kMetadata)
    options.metadata = {{kEchoInitial, kInitialValue}, {kEchoTrailing, kTrailingValue}};
  std::string seen;
  const absl::Status status = Make(test, channel, options, seen);
  return seen + Describe(status.raw_code(), status.message(),
                         info.metadata.Get(kEchoInitial) == kInitialValue &&
                             info.trailing_metadata.Get(kEchoTrailing) == kTrailingValue);
}

class GrpcCppTest : public testing::FiberTest {
 protected:
  static constexpr char kPeer[] = "tools/interop/grpc_peer";

  GrpcCppTest() {
    files_.Write("identity", identity_.certificate_chain + identity_.private_key);
    files_.Write("roots", authority_.root());
  }

  const std::string expected_ = Transcript([](const Case& test) { return test.outcome; });
  const testing::TempDirectory files_;
  const tls::TestAuthority authority_;
  const tls::Identity identity_ = authority_.Issue("127.0.0.1");
};
WEFT_ON_EACH_BACKEND(GrpcCppTest);

TEST_P(GrpcCppTest, ItsClientPassesAgainstWeft) {
  OwnService service;
  grpc::Server server;
  server.AddService(service).Intercept(EchoMetadata);
  const auto context = *tls::ServerContext::Create({.identities = {identity_}});
  for (const bool secure : {false, true}) {
    net::TcpListener listener = *net::TcpListener::Bind("127.0.0.1:0");
    auto serve = [&] {
      return secure ? http::ServeTls(listener, context, server) : http::Serve(listener, server);
    };
    testing::Program peer(
        {kPeer, "call", listener.address().ToString(), secure ? files_ / "roots" : ""});
    testing::RunInFiber(
        [&] {
          return WithService(
              serve, [&] { return Offload([&] { EXPECT_EQ(peer.ReadRest(), expected_); }); });
        },
        Options());
  }
}

TEST_P(GrpcCppTest, WeftsClientPassesAgainstIt) {
  for (const bool secure : {false, true}) {
    testing::Program peer({kPeer, "serve", secure ? files_ / "identity" : ""});
    const std::string target = absl::StrCat("127.0.0.1:", peer.ReadPort());
    grpc::ChannelOptions options;
    if (secure) options.tls = {.roots = authority_.root()};
    const grpc::Channel shared = *grpc::Channel::Create(target, options);
    testing::RunInFiber(
        [&] {
          EXPECT_EQ(Transcript([&](const Case& test) { return RunCase(test, shared); }), expected_);
          // As channel_soak.
          EXPECT_EQ(Transcript([&](const Case& test) {
                      return RunCase(test, *grpc::Channel::Create(target, options));
                    }),
                    expected_);
        },
        Options());
  }
}

}  // namespace
}  // namespace weft::interop
