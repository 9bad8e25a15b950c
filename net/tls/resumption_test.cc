#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gtest/gtest.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/stream.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/coro/testing/memory_stream.h"
#include "weft/coro/testing/run_in_fiber.h"
#include "weft/loop/instant.h"
#include "weft/net/tls/certificates.h"
#include "weft/net/tls/internal/engine.h"
#include "weft/net/tls/internal/sessions.h"

namespace weft::tls {
namespace {

class Visits {
 public:
  ServerOptions Options() const {
    return {.identities = {authority.Issue("a.test"), authority.Issue("b.test")},
            .client_roots = authority.root()};
  }

  // What the server makes of one visit. Neither end says goodbye.
  std::string Visit(std::string_view host = "a.test") const {
    const auto pipe = testing::MemoryStreamPair(1 << 16);
    std::string seen = "refused";
    auto serve = [&] {
      absl::StatusOr<Stream> stream = server.Accept(*pipe.second);
      if (!stream.ok()) return pipe.second->Close();
      seen = absl::StrCat(stream->resumed() ? "resumed " : "full ", stream->PeerSubject());
      return stream->WriteAll("x");
    };
    auto call = [&] {
      absl::StatusOr<Stream> stream = client.Connect(*pipe.first, host);
      if (char byte = 0; stream.ok()) stream->Read({&byte, 1}).IgnoreError();
    };
    EXPECT_OK(All(serve, call));
    return seen;
  }

  ClientContext Client(absl::Duration lifetime = absl::Hours(1), bool resumes = true) const {
    return *ClientContext::Create({.roots = authority.root(),
                                   .identity = authority.Issue("caller", lifetime),
                                   .resume_sessions = resumes});
  }

  const TestAuthority authority;
  ServerContext server = *ServerContext::Create(Options());
  ClientContext client = Client();
};

#ifndef OPENSSL_IS_BORINGSSL

WEFT_TEST(TlsResumption, KeepsTheClientsIdentityAndIsForOneNameAndContext) {
  Visits visits;
  EXPECT_EQ(visits.Visit(), "full CN=caller");
  for (int i = 0; i < 3; ++i) EXPECT_EQ(visits.Visit(), "resumed CN=caller");
  EXPECT_EQ(visits.Visit("b.test"), "full CN=caller");
  visits.server = *ServerContext::Create(visits.Options());
  EXPECT_EQ(visits.Visit(), "full CN=caller");
  visits.client = visits.Client(absl::Hours(1), false);
  for (int i = 0; i < 2; ++i) EXPECT_EQ(visits.Visit(), "full CN=caller");
}

WEFT_TEST(TlsResumption, AReloadThatDropsAnAuthorityShutsOutItsSessions) {
  Visits visits;
  visits.Visit();
  EXPECT_EQ(visits.Visit(), "resumed CN=caller");
  ServerOptions options = visits.Options();
  options.client_roots = TestAuthority().root();
  EXPECT_OK(visits.server.Reload(options));
  EXPECT_EQ(visits.Visit(), "refused");
}

WEFT_TEST(TlsResumption, FreshTicketsDoNotOutliveTheClientsCertificate) {
  Visits visits;
  visits.client = visits.Client(absl::Seconds(1));
  while (visits.Visit() != "refused") EXPECT_OK(Sleep(absl::Milliseconds(50)));
  EXPECT_EQ(visits.Visit(), "refused");
}

// OpenSSL does this if it checks clients' certificates and has no session id context.
WEFT_TEST(TlsResumption, AServerThatFailsOnItsOwnTicketsIsOfferedNoMore) {
  const Visits visits;
  ServerOptions options = visits.Options();
  options.resume_sessions = false;
  const auto settings = *internal::Settings::For(options);
  std::string outcomes;
  for (int i = 0; i < 4; ++i) {
    const auto pipe = testing::MemoryStreamPair(1 << 16);
    const auto server = *internal::Engine::Create(settings, std::nullopt);
    SSL_clear_options(server->ssl(), SSL_OP_NO_TICKET);
    SSL_set_max_proto_version(server->ssl(), TLS1_2_VERSION);
    auto serve = [&] {
      for (internal::Engine::Step step = std::nullopt; step.ok() && !*step;) {
        EXPECT_OK(server->input().Fill(*pipe.second));
        step = server->Handshake();
        std::string output;
        server->TakeOutput(output);
        EXPECT_OK(pipe.second->WriteAll(output));
      }
    };
    auto call = [&] {
      const absl::Status status = visits.client.Connect(*pipe.first, "a.test").status();
      outcomes += status.ok() ? '+' : FailedToResume(status) ? '-' : '?';
    };
    EXPECT_OK(All(serve, call));
  }
  EXPECT_EQ(outcomes, "+-++");
}

#endif

TEST(TlsResumption, AKeyOpensTicketsForOnePeriodAfterItsOwn) {
  internal::TicketKeys keys;
  auto at = [](int minutes) { return Instant() + absl::Minutes(minutes); };
  const auto first = keys.ForSealing(at(0)).value();
  EXPECT_EQ(keys.ForSealing(at(59)).value().name, first.name);
  const auto second = keys.ForSealing(at(119)).value();
  EXPECT_NE(second.cipher, first.cipher);
  EXPECT_EQ(keys.ForOpening(first.name.data(), at(119)).value().mac, first.mac);
  EXPECT_FALSE(keys.ForOpening(first.name.data(), at(121)));
  EXPECT_TRUE(keys.ForOpening(second.name.data(), at(121)));
  EXPECT_FALSE(keys.ForOpening(second.name.data(), at(600)));
}

}  // namespace
}  // namespace weft::tls
