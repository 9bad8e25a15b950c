// Certificates as the openssl program makes them and as people save them, and servers that have
// several.

#include <openssl/opensslv.h>

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/loop/testing/process_state.h"
#include "weft/tools/testing/program.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;

// A root, an intermediate, and ECDSA and RSA leaves for a.test and 127.0.0.1.
constexpr char kMakeCertificates[] = R"(
  make() {
    name=$1 subject=$2; shift 2
    openssl req -x509 -noenc -days 2 -subj /CN=$subject -keyout $name.key -out $name.pem "$@"
  }
  ec='-newkey ec -pkeyopt ec_paramgen_curve:P-256'
  leaf='-CA middle.pem -CAkey middle.key -addext basicConstraints=CA:FALSE -addext'
  make root root $ec
  make middle middle $ec -CA root.pem -CAkey root.key
  make ec ec $ec $leaf subjectAltName=DNS:a.test,IP:127.0.0.1
  make rsa rsa -newkey rsa:2048 $leaf subjectAltName=DNS:a.test,IP:127.0.0.1
  make narrow narrow $ec $leaf subjectAltName=DNS:a.test
  make other other $ec $leaf subjectAltName=DNS:b.test
  for name in ec rsa narrow other; do cat $name.pem middle.pem >$name.chain; done
)";

class CertificatesTest : public ::testing::Test {
 protected:
  static void SetUpTestSuite() {
    files_.emplace();
    if (Installed("openssl")) Run(kMakeCertificates);
  }
  static void TearDownTestSuite() { files_.reset(); }
  void SetUp() override {
    if (!Installed("openssl")) GTEST_SKIP() << "no openssl";
  }

  static std::string Run(const std::string& script) {
    return Shell(absl::StrCat("cd ", files_->path(), " && ", script));
  }

  void Start(std::vector<std::string> flags, std::vector<std::string> environment = {}) {
    flags.insert(flags.begin(), {"tools/serve/serve", "--port=0", "--threads=1", kNoStalls});
    environment.push_back("BUILD_WORKING_DIRECTORY=" + files_->path());
    serve_.emplace(flags, environment);
  }
  void Serve(const std::vector<std::string>& flags,
             const std::vector<std::string>& environment = {}) {
    Start(flags, environment);
    port_ = serve_->ReadPort();
  }

  // What a client that trusts only the root says.
  std::string Connect(const std::string& options = "") const {
    return Run(absl::StrCat(
        "openssl s_client -brief -CAfile root.pem -verify_return_error -connect 127.0.0.1:", port_,
        " ", options, " </dev/null"));
  }

  static inline std::optional<TempDirectory> files_;
  std::optional<Program> serve_;
  uint16_t port_ = 0;
};

auto Reached(const std::string& subject) {
  return ::testing::ContainsRegex("Peer certificate: CN ?= ?" + subject + "\n.*Verification: OK");
}

TEST_F(CertificatesTest, AClientGetsAKeyThatItCanUse) {
  for (const auto& [first, second] : {std::pair{"ec", "rsa"}, {"rsa", "ec"}}) {
    std::vector<std::string> flags;
    for (const std::string name : {first, "other", second}) {
      flags.insert(flags.end(), {"--tls_cert=" + name + ".chain", "--tls_key=" + name + ".key"});
    }
    Serve(flags);
    for (const std::string name : {"-servername a.test", "-servername c.test", "-noservername"}) {
      EXPECT_THAT(Connect(name + " -tls1_2 -cipher ECDHE-RSA-AES128-GCM-SHA256"), Reached("rsa"));
      EXPECT_THAT(Connect(name + " -tls1_2 -cipher ECDHE-ECDSA-AES128-GCM-SHA256"), Reached("ec"));
      EXPECT_THAT(Connect(name + " -sigalgs rsa_pss_rsae_sha256"), Reached("rsa"));
      EXPECT_THAT(Connect(name + " -sigalgs ecdsa_secp256r1_sha256"), Reached("ec"));
    }
    EXPECT_THAT(Connect("-servername b.test"), Reached("other"));
    EXPECT_THAT(Connect("-servername b.test -sigalgs rsa_pss_rsae_sha256"),
                HasSubstr("handshake failure"));
  }
}

TEST_F(CertificatesTest, OneFileMayHoldSeveralKeys) {
  Run("cat ec.key ec.pem rsa.key rsa.pem middle.pem >both");
  Serve({"--tls_cert=both", "--tls_key=both"});
  EXPECT_THAT(Connect("-sigalgs rsa_pss_rsae_sha256"), Reached("rsa"));
  EXPECT_THAT(Connect("-sigalgs ecdsa_secp256r1_sha256"), Reached("ec"));
}

TEST_F(CertificatesTest, AClientThatNamesNoHostGetsAllTheNamesOfTheFirst) {
  Serve({"--tls_cert=rsa.chain", "--tls_key=rsa.key", "--tls_cert=narrow.chain",
         "--tls_key=narrow.key"});
  EXPECT_THAT(Connect("-noservername"), Reached("rsa"));
}

TEST_F(CertificatesTest, TheStricterOfTheSystemsPolicyAndTheProgramsHolds) {
  auto policy = [](const std::string& line) {
    return "OPENSSL_CONF=" +
           files_->Write(
               "policy.cnf",
               "openssl_conf=a\n[a]\nssl_conf=b\n[b]\nsystem_default=c\n[c]\n" + line + "\n");
  };
  const std::vector<std::string> flags = {"--tls_cert=ec.chain", "--tls_key=ec.key"};
  Serve({flags[0], flags[1], "--tls_min_version=1.3"});
  EXPECT_THAT(Connect("-tls1_2"), HasSubstr("protocol version"));
  EXPECT_THAT(Connect(), Reached("ec"));
#ifdef OPENSSL_IS_BORINGSSL
  GTEST_SKIP() << "BoringSSL has no system policy";
#endif
  Serve(flags, {policy("MinProtocol=TLSv1.3")});
  EXPECT_THAT(Connect("-tls1_2"), HasSubstr("protocol version"));
  EXPECT_THAT(Connect(), Reached("ec"));
  Serve(flags, {policy("CipherString=AES256")});
  EXPECT_THAT(Connect("-tls1_2 -cipher ECDHE-ECDSA-AES256-GCM-SHA384"), Reached("ec"));
  EXPECT_THAT(Connect("-tls1_2 -cipher ECDHE-ECDSA-AES128-GCM-SHA256"),
              HasSubstr("handshake failure"));
  EXPECT_THAT(Connect("-tls1_2 -cipher ECDHE-ECDSA-AES256-SHA384"), HasSubstr("handshake failure"));
}

TEST_F(CertificatesTest, EachUsualFormWorks) {
  for (const char* make : {
           "cat middle.pem ec.pem >cert",
           "cat root.pem middle.pem ec.key ec.pem >cert; cp cert key",
           "(cat ec.pem; openssl x509 -in middle.pem -trustout -addtrust serverAuth) >cert",
           "(cat ec.pem; printf ' '; cat middle.pem) >cert",
           "sed 's/^/    /; s/$/\\r/' ec.chain >cert; sed 's/^/\\t/' ec.key >key",
           "(printf '\\357\\273\\277'; tr -d '\\n' <ec.chain) >cert",
           "(openssl x509 -in ec.pem -text; cat middle.pem) >cert",
           "(openssl ecparam -name prime256v1; openssl ec -in ec.key) >key",
           "for c in ec middle; do openssl x509 -in $c.pem -outform der; done >cert",
           "openssl pkey -in ec.key -outform der -out key",
           "openssl pkcs12 -export -in cert -inkey key -passout pass: >p; cp p cert; cp p key",
       }) {
    SCOPED_TRACE(make);
    Run(absl::StrCat("cp ec.chain cert; cp ec.key key; ", make));
    Serve({"--tls_cert=cert", "--tls_key=key"});
    EXPECT_THAT(Connect(), Reached("ec"));
  }
}

TEST_F(CertificatesTest, AnyOtherIsRefusedWithTheFileAndTheCause) {
  for (const auto& [make, cause] : std::vector<std::pair<const char*, const char*>>{
           {"cp rsa.key key", "key does not belong to any certificate in cert"},
           {"cp middle.key key", "key belongs to an issuer, not to the leaf, in cert"},
           {"cp ec.key cert", "cert has no certificate, only a private key"},
           {"cp ec.pem key", "key has no private key, only a certificate"},
           {": >cert", "cert is empty"},
           {"echo hello >cert", "cert has no certificate: it is not PEM, DER or PKCS#12"},
           {"openssl req -new -key ec.key -subj /CN=a -out cert",
            "only a block of type CERTIFICATE REQUEST"},
           {"head -n -2 ec.chain >cert", "cert is cut short: the CERTIFICATE on line "},
           {"sed 3d ec.chain >cert", "cert is damaged: cannot read the CERTIFICATE on line 1"},
           {"(cat ec.pem; tail -c +2 middle.pem) >cert", "with no \"-----BEGIN\" before it"},
           {"sed 's/$/\\\\n/' ec.key | tr -d '\\n' >key", "which has \\n for its line breaks"},
           {"sed 's/./&\\x00/g' ec.chain >cert", "cert is UTF-16 text"},
           {"openssl x509 -in ec.pem -outform der | head -c 200 >cert",
            "cert is DER that is damaged"},
           {"openssl pkey -in ec.key -aes128 -passout pass:word -out key",
            "key has a private key that is encrypted"},
           {"openssl ec -in ec.key -aes128 -passout pass:word -out key", "is encrypted"},
           {"openssl pkcs8 -topk8 -in ec.key -passout pass:word -outform der -out key",
            "is encrypted"},
           {"openssl pkcs12 -export -in ec.chain -inkey ec.key -passout pass:word -out cert",
            "cert is PKCS#12 with a password"},
           {"openssl crl2pkcs7 -nocrl -certfile ec.chain -out cert", "cert is PKCS#7"},
           {"openssl crl2pkcs7 -nocrl -certfile ec.chain -outform der -out cert", "cert is PKCS#7"},
       }) {
    Run(absl::StrCat("cp ec.chain cert; cp ec.key key; ", make));
    Start({"--tls_cert=cert", "--tls_key=key"});
    ASSERT_THAT(serve_->ReadLine(), HasSubstr(cause)) << make;
    EXPECT_EQ(serve_->Wait(), 1);
  }
}

}  // namespace
}  // namespace weft::testing
