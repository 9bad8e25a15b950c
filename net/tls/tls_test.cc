// tls::Stream is also in //net's conformance suite, and checked against other programs in
// //tools/interop.

#include <openssl/evp.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <memory>
#include <string>
#include <thread>
#include <utility>

#include "gtest/gtest.h"
#include "weft/coro/combine.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/coro/testing/memory_stream.h"
#include "weft/loop/testing/process_state.h"
#include "weft/net/tls/certificates.h"
#include "weft/net/tls/context.h"

#ifndef OPENSSL_IS_BORINGSSL
#include <openssl/kdf.h>
#endif

namespace weft::tls {
namespace {

using testing::ErrnoIn;

const TestAuthority& Authority() {
  static const TestAuthority authority;
  return authority;
}

ServerContext ServerFor(const std::string& name) {
  return *ServerContext::Create({.identities = {Authority().Issue(name)}});
}
ClientOptions Trusting() { return {.roots = Authority().root()}; }

// Both ends of a handshake, each of which may have failed.
struct Session {
  Session(const ServerContext& context, const ClientOptions& options,
          std::string_view host = "a.test") {
    const ClientContext own = *ClientContext::Create(options);
    EXPECT_OK(All([&] { client = own.Connect(*pipe.first, host); },
                  [&] {
                    server = context.Accept(*pipe.second);
                    if (!server.ok()) pipe.second->Close().IgnoreError();
                  }));
  }

  bool Works() {
    char byte = 0;
    return client.ok() && server.ok() && server->WriteAll("x").ok() &&
           client->Read({&byte, 1}).ok() && byte == 'x';
  }
  bool ClientSays(std::string_view cause) const {
    return absl::IsUnauthenticated(client.status()) &&
           client.status().message().find(cause) != std::string::npos;
  }

  decltype(testing::MemoryStreamPair()) pipe = testing::MemoryStreamPair();
  absl::StatusOr<Stream> client;
  absl::StatusOr<Stream> server;
};

#if defined(ABSL_HAVE_THREAD_SANITIZER) && !defined(OPENSSL_IS_BORINGSSL)

// A whole second handshake would mostly take a lock first, and hide the report.
TEST(Tls, TheFirstHandshakeLeavesOtherThreadsNothingToRaceWith) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  auto in_a_new_process = [] {
    const ServerContext server = ServerFor("a.test");
    std::atomic<bool> done = false;
    auto afterwards = [&](void (*step)()) {
      while (!done.load(std::memory_order_relaxed)) std::this_thread::yield();
      step();
    };
    std::thread derives(afterwards, [] { EVP_KDF_free(EVP_KDF_fetch(nullptr, "TLS13-KDF", "")); });
    std::thread signs(afterwards, [] { EVP_MAC_free(EVP_MAC_fetch(nullptr, "HMAC", "")); });
    testing::RunInFiber([&] { EXPECT_TRUE(Session(server, Trusting()).Works()); });
    done.store(true, std::memory_order_relaxed);
    derives.join();
    signs.join();
    _exit(HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(in_a_new_process(), ::testing::ExitedWithCode(0), "^$");
}

#endif

WEFT_TEST(Tls, ChecksTheNameOrAddress) {
  for (const auto& [issued, asked] : {std::pair{"a.test", "A.Test."},
                                      {"*.a.test", "x.a.test"},
                                      {"127.0.0.1", "127.0.0.1"},
                                      {"::1", "[::1]"},
                                      {"localhost", "localhost"}}) {
    EXPECT_TRUE(Session(ServerFor(issued), Trusting(), asked).Works()) << asked;
  }
  for (const auto& [issued, asked] : {std::pair{"a.test", "b.test"},
                                      {"*.a.test", "a.test"},
                                      {"*.a.test", "x.y.a.test"},
                                      {"a.test", "127.0.0.1"},
                                      {"127.0.0.1", "127.0.0.1."},  // Only the common name matches.
                                      {"127.0.0.1", "localhost"}}) {
    EXPECT_TRUE(Session(ServerFor(issued), Trusting(), asked).ClientSays("mismatch")) << asked;
  }
  const auto pipe = testing::MemoryStreamPair();
  for (const char* host : {"", ".", ".test"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(
        ClientContext::Create(Trusting())->Connect(*pipe.first, host).status()));
  }
}

WEFT_TEST(Tls, ChecksTheIssuerAndTheDatesUnlessToldNotTo) {
  const ServerContext expired =
      *ServerContext::Create({.identities = {Authority().Issue("a.test", absl::Hours(-1))}});
  EXPECT_TRUE(Session(expired, Trusting()).ClientSays("expired"));
  EXPECT_TRUE(
      Session(ServerFor("a.test"), {.roots = TestAuthority().root()}).ClientSays("refused"));
  EXPECT_TRUE(Session(expired, {.insecure_skip_verification = true}, "other.test").Works());
}

WEFT_TEST(Tls, TrustsACertificateThatIsNotSelfSignedButNotItsSiblings) {
  const Identity pinned = Authority().Issue("a.test");
  const ClientOptions options{.roots = pinned.certificate_chain};
  EXPECT_TRUE(Session(*ServerContext::Create({.identities = {pinned}}), options).Works());
  EXPECT_TRUE(Session(ServerFor("a.test"), options).ClientSays("refused"));
}

WEFT_TEST(Tls, TheTestAuthorityIssuesLongNames) {
  const std::string name = std::string(60, 'a') + "." + std::string(60, 'b') + ".test";
  EXPECT_TRUE(Session(ServerFor(name), Trusting(), name).Works());
}

WEFT_TEST(Tls, TrustsTheSystemsRootsByDefault) {
  const testing::TempDirectory directory;
  setenv("SSL_CERT_FILE", directory.Write("roots.pem", Authority().root()).c_str(), 1);
  EXPECT_TRUE(Session(ServerFor("a.test"), {}).Works());
  directory.Write("roots.pem", "");
  EXPECT_FALSE(ClientContext::Create().ok());
  unsetenv("SSL_CERT_FILE");
  if (absl::IsFailedPrecondition(ClientContext::Create().status()))
    GTEST_SKIP() << "the system has no roots";
  EXPECT_TRUE(Session(ServerFor("a.test"), {}).ClientSays("refused"));
}

WEFT_TEST(Tls, ChoosesTheIdentityByNameAndAgreesOnAProtocol) {
  const ServerContext context = *ServerContext::Create(
      {.identities = {Authority().Issue("a.test"), Authority().Issue("*.b.test")},
       .alpn = {"best", "good"}});
  Session session(context, {.roots = Authority().root(), .alpn = {"other", "good", "best"}},
                  "x.b.test");
  ASSERT_TRUE(session.Works());
  EXPECT_EQ(session.server->server_name(), "x.b.test");
  EXPECT_EQ(session.client->PeerNames(), std::vector<std::string>{"*.b.test"});
  EXPECT_EQ(session.client->alpn(), "best");
  EXPECT_EQ(session.client->version(), "TLSv1.3");
  EXPECT_EQ(Session(context, Trusting()).server->alpn(), "");
  EXPECT_FALSE(Session(context, {.roots = Authority().root(), .alpn = {"other"}}).client.ok());
}

WEFT_TEST(Tls, ADefaultListOfProtocolsRefusesNobody) {
  const ServerContext server = ServerFor("a.test");
  const ClientContext client = *ClientContext::Create(Trusting());
  for (const std::string_view offered : {"good", "other"}) {
    const auto pipe = testing::MemoryStreamPair();
    const auto ends = All([&] { return server.Accept(*pipe.first, {"best", "good"}); },
                          [&] { return client.Connect(*pipe.second, "a.test", {offered}); });
    ASSERT_OK(ends);
    EXPECT_EQ(std::get<1>(*ends).alpn(), offered == "good" ? "good" : "");
  }
}

WEFT_TEST(Tls, ChecksClientCertificates) {
  for (const bool optional : {false, true}) {
    const ServerContext context = *ServerContext::Create(
        {.identities = {Authority().Issue("first.test"), Authority().Issue("a.test")},
         .client_roots = Authority().root(),
         .client_certificate_is_optional = optional});
    Session known(context, {.roots = Authority().root(), .identity = Authority().Issue("billing")});
    ASSERT_TRUE(known.Works());
    EXPECT_EQ(known.server->PeerSubject(), "CN=billing");
    EXPECT_EQ(Session(context, Trusting()).Works(), optional);
    EXPECT_FALSE(Session(context, {.roots = Authority().root(),
                                   .identity = TestAuthority().Issue("billing")})
                     .Works());
  }
}

WEFT_TEST(Tls, ReloadChangesNewConnectionsOnlyAndOnlyIfItSucceeds) {
  ServerContext context = ServerFor("a.test");
  Session open(context, Trusting());
  EXPECT_FALSE(context.Reload({}).ok());
  EXPECT_TRUE(Session(context, Trusting()).Works());
  EXPECT_OK(context.Reload({.identities = {Authority().Issue("b.test")}}));
  EXPECT_TRUE(Session(context, Trusting(), "b.test").Works());
  EXPECT_TRUE(open.Works());
}

WEFT_TEST(Tls, BadFilesNameTheirCause) {
  const Identity good = Authority().Issue("a.test");
  auto says = [](const Identity& identity, std::string_view cause) {
    const absl::Status status = ServerContext::Create({.identities = {identity}}).status();
    return status.message().find(cause) != std::string::npos;
  };
  EXPECT_TRUE(
      says({good.private_key, good.certificate_chain}, "no certificate, only a private key"));
  EXPECT_TRUE(says({good.certificate_chain, Authority().Issue("a.test").private_key},
                   "does not belong to any certificate"));
  EXPECT_TRUE(
      says({good.certificate_chain + good.certificate_chain.substr(0, 100), good.private_key},
           "is cut short"));
  const std::string both = good.private_key + good.certificate_chain;
  EXPECT_OK(ServerContext::Create({.identities = {{both, both}}}));
}

WEFT_TEST(Tls, NoRootIsPassedOverForHowItIsWritten) {
  const testing::TempDirectory directory;
  const std::string roots = TestAuthority().root() + " " + Authority().root();
  EXPECT_TRUE(Session(ServerFor("a.test"), {.roots = roots}).Works());
  setenv("SSL_CERT_FILE", directory.Write("roots.pem", roots).c_str(), 1);
  EXPECT_TRUE(Session(ServerFor("a.test"), {}).Works());
  unsetenv("SSL_CERT_FILE");
}

WEFT_TEST(Tls, ARootThatIsCommentedOutIsNotTrusted) {
  const std::string other = TestAuthority().root();
  std::string every_line = "# ";
  for (const char byte : Authority().root())
    every_line += byte == '\n' ? "\n# " : std::string(1, byte);
  for (const std::string& disabled :
       {"#" + Authority().root(), every_line + "\n",
        std::string("Each has -----BEGIN X----- and\nthen -----END X-----.\n")}) {
    EXPECT_TRUE(Session(ServerFor("a.test"), {.roots = disabled + other}).ClientSays("refused"));
  }
}

WEFT_TEST(Tls, WarnsOfAnExpiredCertificate) {
  for (const bool expired : {false, true}) {
    ::testing::internal::CaptureStderr();
    EXPECT_OK(ServerContext::Create(
        {.identities = {Authority().Issue("a.test", absl::Hours(expired ? -1 : 1))}}));
    const std::string log = ::testing::internal::GetCapturedStderr();
    EXPECT_EQ(log.find("the certificate for CN=a.test expired on ") != log.npos, expired) << log;
  }
}

WEFT_FIBER_SUITE(TlsFaults);

WEFT_FIBER_TEST(TlsFaults, TellsTruncationFromACleanClose) {
  for (const bool clean : {false, true}) {
    Session session(ServerFor("a.test"), Trusting());
    EXPECT_OK(session.server->WriteAll("reply"));
    EXPECT_OK(clean ? session.server->Close() : session.pipe.second->Close());
    const absl::StatusOr<std::string> reply = session.client->ReadToEnd(100);
    EXPECT_EQ(reply.ok(), clean);
    EXPECT_EQ(absl::IsDataLoss(reply.status()), !clean);
  }
}

WEFT_FIBER_TEST(TlsFaults, OneConnectionsErrorsDoNotTouchAnother) {
  const ServerContext context = ServerFor("a.test");
  Session good(context, Trusting());
  for (int round = 0; round < 5; ++round) {
    const auto [near, far] = testing::MemoryStreamPair();
    EXPECT_OK(near->WriteAll("GET / HTTP/1.1\r\n\r\n"));
    EXPECT_EQ(ErrnoIn(context.Accept(*far)), EPROTO);
    EXPECT_TRUE(good.Works());
  }
  EXPECT_OK(
      good.pipe.second->WriteAll(std::string("\x17\x03\x03\x00\x20", 5) + std::string(32, 'x')));
  EXPECT_EQ(ErrnoIn(good.client->ReadToEnd(1)), EPROTO);
  EXPECT_EQ(ErrnoIn(good.client->WriteAll("x")), EPROTO);
}

WEFT_FIBER_TEST(TlsFaults, ASilentPeerBoundsTheHandshakeAndTheClose) {
  const auto [near, far] = testing::MemoryStreamPair();
  const ServerOptions options{.identities = {Authority().Issue("a.test")},
                              .handshake_timeout = absl::Milliseconds(1)};
  EXPECT_EQ(ErrnoIn(ServerContext::Create(options)->Accept(*far)), ETIMEDOUT);

  Session session(ServerFor("a.test"), Trusting());
  EXPECT_OK(
      session.pipe.first->WriteAll(std::string(65536, 'x')));  // No room is left for close_notify.
  EXPECT_EQ(ErrnoIn(session.client->Close()), ETIMEDOUT);
}

TEST_P(TlsFaults, RetryingACancelledWriteWithOtherBytesNamesTheRule) {
  auto misuse = [] {
    Session session(ServerFor("a.test"), Trusting());
    EXPECT_OK(session.pipe.first->WriteAll(std::string(65536, 'x')));  // Leaves no room.
    auto write = [&] { return session.client->WriteSome("first").status(); };
    auto let_it_begin = [] {
      for (int i = 0; i < 10; ++i) Yield();
    };
    EXPECT_OK(Race(write, let_it_begin));
    session.client->WriteSome("y").IgnoreError();
  };
  EXPECT_DEATH(testing::RunInFiber(misuse, Options()), "begins with the same bytes");
}

}  // namespace
}  // namespace weft::tls
