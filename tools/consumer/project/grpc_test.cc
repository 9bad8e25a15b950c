#include "api/greeter.weft.h"
#include "gtest/gtest.h"
#include "weft/coro/patterns.h"
#include "weft/coro/testing/run_in_fiber.h"
#include "weft/net/grpc/health.h"
#include "weft/net/http/server.h"

namespace {

using google::protobuf::StringValue;

class Greeter : public consumer::GreeterBase {
  absl::Status Greet(weft::grpc::ServerCall&, const StringValue&, StringValue& reply) override {
    reply.set_value("hello");
    return absl::OkStatus();
  }
};

TEST(Consumer, CallsAGeneratedService) {
  Greeter greeter;
  weft::grpc::Server server;
  server.AddService(greeter);
  const weft::grpc::Health health(server);
  auto listener = *weft::net::TcpListener::Bind("127.0.0.1:0");
  const consumer::GreeterClient client(*weft::grpc::Channel::Create(listener.address().ToString()));
  weft::testing::RunInFiber([&] {
    return weft::WithService([&] { return weft::http::Serve(listener, server); },
                             [&] { EXPECT_EQ(client.Greet({})->value(), "hello"); });
  });
}

}  // namespace
