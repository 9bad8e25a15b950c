// gRPC C++ as either end of the interop cases. With the file of an identity or of roots, it uses
// TLS.
//
//   grpc_peer serve [IDENTITY]
//   grpc_peer call ADDRESS [ROOTS]

#include <grpcpp/grpcpp.h>

#include <chrono>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <iterator>
#include <memory>
#include <string>
#include <vector>

#include "weft/tools/interop/grpc_cases.h"
#include "weft/tools/interop/grpc_testing.grpc.pb.h"

// gRPC's own interop programs use this too: there is no public way to ask.
uint32_t grpc_call_test_only_get_message_flags(grpc_call* call);

namespace weft::interop {
namespace {

using ::grpc::ClientContext;
using ::grpc::ServerContext;
using ::grpc::Status;

bool WasCompressed(auto& context) {
  return (grpc_call_test_only_get_message_flags(context.c_call()) & 0xc0000000) != 0;
}

::grpc::WriteOptions Compressing(bool compress) {
  return compress ? ::grpc::WriteOptions() : ::grpc::WriteOptions().set_no_compression();
}

class PeerService final : public proto::TestService::Service {
  static void Begin(ServerContext& context) {
    for (const auto& [name, value] : context.client_metadata()) {
      if (name == kEchoInitial)
        context.AddInitialMetadata(kEchoInitial, {value.begin(), value.end()});
      if (name == kEchoTrailing)
        context.AddTrailingMetadata(kEchoTrailing, {value.begin(), value.end()});
    }
  }
  static Status Asked(const proto::EchoStatus& status) {
    return {static_cast<::grpc::StatusCode>(status.code()), status.message()};
  }
  static Status Answer(const proto::OutputRequest& request, auto& replies) {
    for (const auto& each : request.response_parameters())
      replies.Write(ResponseOf(each.size()), Compressing(each.compressed().value()));
    return Asked(request.response_status());
  }

  Status EmptyCall(ServerContext*, const proto::Empty*, proto::Empty*) override {
    return Status::OK;
  }

  Status UnaryCall(ServerContext* context, const proto::SimpleRequest* request,
                   proto::Response* reply) override {
    Begin(*context);
    if (request->expect_compressed().value() && !WasCompressed(*context))
      return {::grpc::INVALID_ARGUMENT, "not compressed"};
    if (request->response_compressed().value())
      context->set_compression_algorithm(GRPC_COMPRESS_GZIP);
    *reply = ResponseOf(request->response_size());
    return Asked(request->response_status());
  }

  Status StreamingInputCall(ServerContext* context,
                            ::grpc::ServerReader<proto::InputRequest>* requests,
                            proto::InputResponse* reply) override {
    for (proto::InputRequest request; requests->Read(&request);) {
      if (request.expect_compressed().value() != WasCompressed(*context))
        return {::grpc::INVALID_ARGUMENT, "not as expected"};
      reply->set_aggregated_payload_size(reply->aggregated_payload_size() +
                                         static_cast<int>(request.payload().body().size()));
    }
    return Status::OK;
  }

  Status StreamingOutputCall(ServerContext* context, const proto::OutputRequest* request,
                             ::grpc::ServerWriter<proto::Response>* replies) override {
    context->set_compression_algorithm(GRPC_COMPRESS_GZIP);
    return Answer(*request, *replies);
  }

  Status FullDuplexCall(
      ServerContext* context,
      ::grpc::ServerReaderWriter<proto::Response, proto::OutputRequest>* stream) override {
    Begin(*context);
    Status status;
    for (proto::OutputRequest request; status.ok() && stream->Read(&request);)
      status = Answer(request, *stream);
    return status;
  }
};

Status Make(const Case& test, const std::shared_ptr<::grpc::Channel>& channel,
            ClientContext& context, std::string& seen) {
  const auto stub = proto::TestService::NewStub(channel);
  proto::Empty empty;
  proto::Response reply;
  auto note = [&] { seen += Describe(reply, WasCompressed(context)); };
  switch (test.method) {
    case Method::kEmpty:
      return stub->EmptyCall(&context, {}, &empty);
    case Method::kUnimplemented:
      return stub->UnimplementedCall(&context, {}, &empty);
    case Method::kNoService:
      return proto::UnimplementedService::NewStub(channel)->UnimplementedCall(&context, {}, &empty);
    case Method::kUnary: {
      const Status status =
          stub->UnaryCall(&context, test.RequestFor<proto::SimpleRequest>(test.steps[0]), &reply);
      if (status.ok()) note();
      return status;
    }
    case Method::kInput: {
      proto::InputResponse sum;
      const auto stream = stub->StreamingInputCall(&context, &sum);
      for (const Step& step : test.steps)
        stream->Write(test.RequestFor<proto::InputRequest>(step), Compressing(step.compress));
      test.twist == Twist::kCancel ? context.TryCancel() : void(stream->WritesDone());
      const Status status = stream->Finish();
      if (status.ok()) seen += std::to_string(sum.aggregated_payload_size()) + " ";
      return status;
    }
    case Method::kOutput: {
      const auto stream =
          stub->StreamingOutputCall(&context, test.RequestFor<proto::OutputRequest>({}));
      while (stream->Read(&reply)) note();
      return stream->Finish();
    }
    case Method::kDuplex:
      break;
  }
  const auto stream = stub->FullDuplexCall(&context);
  for (const Step& step : test.steps) {
    if (stream->Write(test.RequestFor<proto::OutputRequest>(step)) && stream->Read(&reply)) note();
  }
  test.twist == Twist::kCancel ? context.TryCancel() : void(stream->WritesDone());
  while (stream->Read(&reply)) note();
  return stream->Finish();
}

std::string Run(const Case& test, const std::shared_ptr<::grpc::Channel>& channel) {
  ClientContext context;
  if (test.compresses()) context.set_compression_algorithm(GRPC_COMPRESS_GZIP);
  if (test.twist == Twist::kDeadline)
    context.set_deadline(std::chrono::system_clock::now() + std::chrono::milliseconds(1));
  if (test.twist == Twist::kMetadata) {
    context.AddMetadata(kEchoInitial, kInitialValue);
    context.AddMetadata(kEchoTrailing, kTrailingValue);
  }
  std::string seen;
  const Status status = Make(test, channel, context, seen);
  auto has = [](const auto& metadata, const char* name, const char* value) {
    return metadata.count(name) == 1 && metadata.find(name)->second == value;
  };
  const bool echoed = status.ok() &&
                      has(context.GetServerInitialMetadata(), kEchoInitial, kInitialValue) &&
                      has(context.GetServerTrailingMetadata(), kEchoTrailing, kTrailingValue);
  return seen + Describe(status.error_code(), status.error_message(), echoed);
}

int Main(const std::vector<std::string>& words) {
  const bool serves = !words.empty() && words[0] == "serve";
  if (!serves && words.size() < 2)
    return std::cerr << "grpc_peer: give serve [IDENTITY], or call ADDRESS [ROOTS]\n", 2;
  std::ifstream file(words.size() > (serves ? 1 : 2) ? words.back() : "");
  const std::string pem(std::istreambuf_iterator<char>(file), {});
  if (!serves) {
    ::grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    const auto channel = ::grpc::CreateCustomChannel(
        "ipv4:" + words[1],
        pem.empty() ? ::grpc::InsecureChannelCredentials() : ::grpc::SslCredentials({pem}),
        arguments);
    std::cout << Transcript([&](const Case& test) { return Run(test, channel); });
    return 0;
  }
  ::grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs = {{pem, pem}};
  PeerService service;
  int port = 0;
  const auto server = ::grpc::ServerBuilder()
                          .AddListeningPort("127.0.0.1:0",
                                            pem.empty() ? ::grpc::InsecureServerCredentials()
                                                        : ::grpc::SslServerCredentials(tls),
                                            &port)
                          .RegisterService(&service)
                          .BuildAndStart();
  std::cout << "listening on 127.0.0.1:" << port << '\n' << std::flush;
  server->Wait();
  return 0;
}

}  // namespace
}  // namespace weft::interop

int main(int argc, char** argv) { return weft::interop::Main({argv + 1, argv + argc}); }
