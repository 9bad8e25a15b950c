#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <filesystem>
#include <optional>
#include <sstream>
#include <string>

#include "gtest/gtest.h"
#include "weft/loop/testing/backends.h"
#include "weft/loop/testing/process_state.h"
#include "weft/net/tls/certificates.h"
#include "weft/tools/testing/program.h"

namespace weft::testing {
namespace {

constexpr char kServe[] = "tools/serve/serve";

struct Reply {
  std::string Header(const std::string& name) const {
    const size_t at = head.find("\r\n" + name + ": ");
    if (at == std::string::npos) return "";
    const size_t value = at + name.size() + 4;
    return head.substr(value, head.find('\r', value) - value);
  }

  int status = 0;
  std::string head;
  std::string body;
};

Reply ReadHead(Client& client) {
  Reply reply;
  for (std::string byte;
       !reply.head.ends_with("\r\n\r\n") && !(byte = client.Receive(1)).empty();) {
    reply.head += byte;
  }
  reply.status = std::stoi(reply.head.substr(9));
  return reply;
}

std::string RequestFor(const std::string& target, const std::string& method = "GET") {
  return method + " " + target + " HTTP/1.1\r\nHost: test\r\n\r\n";
}

class ServeTest : public BackendTest {
 protected:
  void SetUp() override {
    BackendTest::SetUp();
    if (IsSkipped()) return;
    outside_.Write("site/hello.txt", "hello");
    serve_.emplace(
        std::vector<std::string>{kServe, "--port=0", "--threads=2", kNoStalls, kFullDrain,
                                 "--backend=" + AbslUnparseFlag(GetParam()), "site"},
        std::vector<std::string>{"BUILD_WORKING_DIRECTORY=" + outside_.path()});
    port_ = serve_->ReadPort();
  }

  void TearDown() override {
    if (!serve_) return;
    serve_->Signal(SIGTERM);
    EXPECT_EQ(serve_->ReadRest(), "");
    EXPECT_EQ(serve_->Wait(), 0);
  }

  Reply Exchange(const std::string& request) const {
    Client client(port_);
    client.Send(request);
    client.CloseWrite();
    Reply reply = ReadHead(client);
    reply.body = client.ReceiveRest();
    return reply;
  }
  Reply Get(const std::string& target) const { return Exchange(RequestFor(target)); }

  std::string Write(const std::string& name, std::string_view contents = "secret") const {
    return outside_.Write("site/" + name, contents);
  }
  void Link(const std::string& name, const std::string& target) const {
    std::filesystem::create_symlink(target, outside_ / ("site/" + name));
  }

  const TempDirectory outside_;
  std::optional<Program> serve_;
  uint16_t port_ = 0;
};
WEFT_ON_EACH_BACKEND(ServeTest);

TEST_P(ServeTest, AnswersGetAndHeadOnOneConnection) {
  Client client(port_);
  for (const std::string method : {"HEAD", "GET", "HEAD", "GET"}) {
    client.Send(RequestFor("/hello.txt?v=1", method));
    const Reply reply = ReadHead(client);
    EXPECT_EQ(reply.status, 200);
    EXPECT_EQ(reply.Header("Content-Length"), "5");
    EXPECT_EQ(reply.Header("Content-Type"), "text/plain; charset=utf-8");
    if (method == "GET") EXPECT_EQ(client.Receive(5), "hello");
  }
}

TEST_P(ServeTest, NamesTheContentType) {
  for (const auto& [name, type] : {std::pair{"a.HTML", "text/html; charset=utf-8"},
                                   {"a.min.js", "text/javascript; charset=utf-8"},
                                   {"a.svg", "image/svg+xml"},
                                   {"a.wasm", "application/wasm"},
                                   {"b.css/html", "application/octet-stream"}}) {
    Write(name);
    EXPECT_EQ(Get(std::string("/") + name).Header("Content-Type"), type);
  }
}

TEST_P(ServeTest, SendsFilesOfEverySizeWhole) {
  for (const size_t size : {0, 1, 8192, 8193, 131071, 131072, 131073, 3'000'000}) {
    const std::string contents = Pattern(size);
    Write("file", contents);
    const Reply reply = Get("/file");
    EXPECT_EQ(reply.Header("Content-Length"), std::to_string(size));
    EXPECT_TRUE(reply.body == contents) << size;
  }
}

TEST_P(ServeTest, StreamsAHugeFileInBoundedMemory) {
  std::filesystem::resize_file(Write("huge"), uintmax_t{5} << 30);
  Get("/hello.txt");
  const int64_t kib_before = serve_->Status("VmHWM");
  Client client(port_);
  client.Send(RequestFor("/huge"));
  EXPECT_EQ(ReadHead(client).Header("Content-Length"), "5368709120");
  for (int i = 0; i < 100; ++i) ASSERT_EQ(client.Receive(1 << 20).size(), 1U << 20);
  EXPECT_LT(serve_->Status("VmHWM") - kib_before, 32 << 10);
}

TEST_P(ServeTest, DecodesNames) {
  Write("a b/é+100%?.txt", "found");
  EXPECT_EQ(Get("/a%20b/%C3%a9+100%25%3F.txt").body, "found");
  EXPECT_EQ(Get("//a%20b/./é%2B100%25%3f.txt").body, "found");
  EXPECT_EQ(Get("/hello.txt%").status, 400);
  EXPECT_EQ(Get("/hello.txt%00.png").status, 400);
}

TEST_P(ServeTest, NeverLeavesTheDirectoryOrShowsADotfile) {
  outside_.Write("secret", "secret");
  outside_.Write("site-private/secret", "secret");
  Write(".env");
  Write(".git/config");
  Write(".well-known/.secret");
  Link("relative", "../secret");
  Link("absolute", outside_ / "secret");
  Link("sibling", "../site-private/secret");
  Link("up", "..");
  Link("env", ".env");
  Link("git", ".git");
  Link(".alias", "hello.txt");
  Link("loop", "loop");
  for (const char* target :
       {"/../secret", "/%2e%2e/secret", "/..%2fsecret", "/.well-known/../../secret", "/.env",
        "/%2eenv", "/.git/config", "/.well-known/.secret", "/relative", "/absolute", "/sibling",
        "/up", "/up/secret", "/env", "/git/config", "/.alias", "/loop", "http://test/../secret"}) {
    EXPECT_EQ(Get(target).status, 404) << target;
  }
}

TEST_P(ServeTest, FollowsLinksThatStayInsideAndServesWellKnown) {
  Write(".well-known/token", "token");
  Link("relative", "hello.txt");
  Link("absolute", outside_ / "site/hello.txt");
  EXPECT_EQ(Get("/.well-known/token").body, "token");
  EXPECT_EQ(Get("/relative").body, "hello");
  EXPECT_EQ(Get("/absolute").body, "hello");
}

TEST_P(ServeTest, ServesOnlyRegularFiles) {
  ASSERT_EQ(mkfifo((outside_ / "site/fifo").c_str(), 0600), 0);
  for (const std::string& target :
       std::vector<std::string>{"/fifo", "/hello.txt/", "/missing", "/" + std::string(5000, 'x')}) {
    EXPECT_EQ(Get(target).status, 404) << target;
  }
}

TEST_P(ServeTest, ADirectoryStandsForItsIndex) {
  Write("a b/index.html", "index");
  EXPECT_EQ(Get("/a%20b/").body, "index");
  EXPECT_EQ(Get("//a%20b?x=1").Header("Location"), "/a%20b/?x=1");
}

TEST_P(ServeTest, AListingShowsOnlyWhatIsServedAndKeepsNamesAsText) {
  for (const char* name : {"d/<img src=x>&\".txt", "d/javascript:alert(1)", "d/.hidden",
                           "d/sub/file", "d/line\nbreak"})
    Write(name);
  Link("d/outside", outside_.Write("secret", "secret"));
  ASSERT_EQ(mkfifo((outside_ / "site/d/fifo").c_str(), 0600), 0);
  EXPECT_EQ(Get("/d").Header("Location"), "/d/");
  const std::string page = Get("/d/").body;
  for (const char* row :
       {"<a href=\"../\">", "<a href=\"sub/\">sub/</a>", "<a href=\"javascript%3Aalert%281%29\">",
        "<a href=\"%3Cimg%20src%3Dx%3E%26%22.txt\">&lt;img src=x&gt;&amp;&quot;.txt</a><td>6 B",
        "<a href=\"line%0Abreak\">line\\nbreak</a>"}) {
    EXPECT_NE(page.find(row), std::string::npos) << row;
  }
  for (const char* absent : {"<img", "hidden", "outside", "fifo"})
    EXPECT_EQ(page.find(absent), std::string::npos) << absent;
  Write("<b>/file");
  EXPECT_EQ(Get("/%3Cb%3E/").body.find("<b>"), std::string::npos);
}

TEST_P(ServeTest, ServesRanges) {
  Write("digits", "0123456789");
  auto ask = [&](const std::string& range) {
    const Reply reply = Exchange("GET /digits HTTP/1.0\r\nRange: " + range + "\r\n\r\n");
    return std::to_string(reply.status) + " " + reply.Header("Content-Range") +
           (reply.status < 400 ? " " + reply.body : "");
  };
  EXPECT_EQ(ask("bytes=2-4"), "206 bytes 2-4/10 234");
  EXPECT_EQ(ask("Bytes=7-"), "206 bytes 7-9/10 789");
  EXPECT_EQ(ask("bytes=-2"), "206 bytes 8-9/10 89");
  EXPECT_EQ(ask("bytes=-99"), "206 bytes 0-9/10 0123456789");
  EXPECT_EQ(ask("bytes=9-99999999999999999999"), "206 bytes 9-9/10 9");
  for (const char* range : {"bytes=10-", "bytes=-0", "bytes=99999999999999999999-"})
    EXPECT_EQ(ask(range), "416 bytes */10");
  for (const char* range : {"bytes=4-2", "bytes=0-1,4-5", "bytes=-", "bytes=a-", "lines=1-2"})
    EXPECT_EQ(ask(range), "200  0123456789");
}

TEST_P(ServeTest, AnswersConditionalRequests) {
  const Reply first = Get("/hello.txt");
  const std::string etag = first.Header("ETag"), date = first.Header("Last-Modified");
  const std::string old = "Sun, 06 Nov 1994 08:49:37 GMT", range = "Range: bytes=0-0\r\n";
  auto status = [&](const std::string& headers) {
    return Exchange("GET /hello.txt HTTP/1.0\r\n" + headers + "\r\n\r\n").status;
  };
  for (const auto& [headers, expected] : std::vector<std::pair<std::string, int>>{
           {"If-None-Match: \"x\", W/" + etag, 304},
           {"If-None-Match: *", 304},
           {"If-Modified-Since: " + date, 304},
           {"If-Modified-Since: " + old, 200},
           {"If-Modified-Since: nonsense", 200},
           {"If-None-Match: \"x\"\r\nIf-Modified-Since: " + date, 200},
           {"If-Match: " + etag, 200},
           {"If-Match: W/" + etag, 412},
           {"If-Unmodified-Since: " + old, 412},
           {std::string(range).append("If-Range: ").append(etag), 206},
           {std::string(range).append("If-Range: ").append(date), 206},
           {range + "If-Range: \"x\"", 200}}) {
    EXPECT_EQ(status(headers), expected) << headers;
  }
  Write("hello.txt", "changed");
  EXPECT_EQ(status("If-None-Match: " + etag), 200);
}

TEST_P(ServeTest, FollowsADirectoryThatIsReplaced) {
  std::filesystem::rename(outside_ / "site", outside_ / "old");
  EXPECT_EQ(Get("/hello.txt").status, 404);
  Write("hello.txt", "rebuilt");
  EXPECT_EQ(Get("/hello.txt").body, "rebuilt");
}

TEST_P(ServeTest, AFileThatIsKeptOpenIsNeverStale) {
  namespace fs = std::filesystem;
  Client client(port_);  // So that every request meets the same loop.
  auto get = [&](const std::string& target) {
    client.Send(RequestFor(target));
    const Reply reply = ReadHead(client);
    const std::string body = client.Receive(std::stoi(reply.Header("Content-Length")));
    return reply.status == 200 ? body : std::to_string(reply.status);
  };
  const std::string path = Write("a/b/f", "one");
  EXPECT_EQ(get("/a/b/f"), "one");
  for (const std::string contents : {"two", "longer", "", "three"}) {
    Write("a/b/f", contents);
    EXPECT_EQ(get("/a/b/f"), contents);
  }
  fs::rename(Write("new", "other"), path);
  EXPECT_EQ(get("/a/b/f"), "other");

  // Only the first store to a mapping changes the file's times.
  const UniqueFd file(open(path.c_str(), O_RDWR));
  auto* const mapped = static_cast<char*>(mmap(nullptr, 5, PROT_WRITE, MAP_SHARED, file.get(), 0));
  for (const char first : {'a', 'b', 'c'}) {
    mapped[0] = first;
    EXPECT_EQ(get("/a/b/f"), first + std::string("ther"));
  }
  munmap(mapped, 5);

  // The same file, by the same path, but now through a link to a place that is not served.
  for (const std::string moved : {"site/.hidden", "elsewhere"}) {
    for (const std::string directory : {"a", "a/b"}) {
      fs::rename(outside_ / ("site/" + directory), outside_ / moved);
      Link(directory, outside_ / moved);
      EXPECT_EQ(get("/a/b/f"), "404");
      fs::remove(outside_ / ("site/" + directory));
      fs::rename(outside_ / moved, outside_ / ("site/" + directory));
      EXPECT_EQ(get("/a/b/f"), "cther");
    }
  }
  fs::remove(path);
  EXPECT_EQ(get("/a/b/f"), "404");
}

TEST_P(ServeTest, RequestsThatShareAReadAreEachFreshAndGetTheirOwnRange) {
  std::deque<Client> clients;
  for (int i = 0; i < 24; ++i) clients.emplace_back(port_);
  const UniqueFd file(open(Write("f", "-0-0").c_str(), O_RDWR));
  auto* const version = static_cast<char*>(mmap(nullptr, 4, PROT_WRITE, MAP_SHARED, file.get(), 0));
  for (int round = 0; round < 40; ++round) {
    // Each request is sent after a store of its own, which its reply must show.
    for (size_t i = 0; i < clients.size(); ++i) {
      version[1] = static_cast<char>('a' + i);
      clients[i].Send("GET /f HTTP/1.1\r\nHost: test\r\nRange: bytes=" + std::to_string(i % 2) +
                      "-1\r\n\r\n");
    }
    for (size_t i = 0; i < clients.size(); ++i) {
      ASSERT_EQ(ReadHead(clients[i]).status, 206);
      if (i % 2 == 0) ASSERT_EQ(clients[i].Receive(1), "-");
      ASSERT_GE(clients[i].Receive(1), std::string(1, static_cast<char>('a' + i)));
    }
  }
  munmap(version, 4);
}

TEST_P(ServeTest, ClosesAFileThatIsNoLongerAskedFor) {
  const std::string path = Write("f");
  EXPECT_EQ(Get("/f").status, 200);
  // A lease for writing is refused while anyone else has the file open.
  const UniqueFd file(open(path.c_str(), O_RDONLY));
  while (fcntl(file.get(), F_SETLEASE, F_WRLCK) != 0) {
    if (errno != EAGAIN) GTEST_SKIP() << "this file system has no leases";
    usleep(50'000);
  }
}

TEST_P(ServeTest, RefusesBadRequests) {
  EXPECT_EQ(Exchange("nonsense\r\n\r\n").status, 400);
  EXPECT_EQ(Exchange("GET / HTTP/1.1\r\nX: " + std::string(100'000, 'x') + "\r\n\r\n").status, 431);
  const Reply reply = Exchange(RequestFor("/hello.txt", "DELETE"));
  EXPECT_EQ(reply.status, 405);
  EXPECT_EQ(reply.Header("Allow"), "GET, HEAD");
}

TEST_P(ServeTest, AFileThatShrinksResetsTheDownload) {
  const std::string file = Write("file");
  std::filesystem::resize_file(file, uintmax_t{1} << 30);
  Client client(port_);
  client.Send(RequestFor("/file"));
  ReadHead(client);
  std::filesystem::resize_file(file, 0);
  client.ReceiveRest();
  EXPECT_EQ(client.error(), ECONNRESET);
  EXPECT_TRUE(serve_->ReadLine().ends_with("GET /file: the file shrank while it was being sent"));
}

TEST_P(ServeTest, ASignalLetsADownloadFinishAndASecondDoesNot) {
  constexpr size_t kSize = size_t{32} << 20;
  std::filesystem::resize_file(Write("file"), kSize);
  Client finished(port_), cut_short(port_);
  for (Client* client : {&finished, &cut_short}) {
    client->Send(RequestFor("/file"));
    ReadHead(*client);
  }
  serve_->Signal(SIGINT);
  EXPECT_EQ(finished.ReceiveRest().size(), kSize);
  EXPECT_FALSE(Client(port_).connected());
  serve_->Signal(SIGINT);
  EXPECT_EQ(serve_->Wait(), -SIGINT);
  serve_.reset();
}

TEST(ServeArguments, TheDefaultIsWhereTheUserIs) {
  const TempDirectory here;
  here.Write("file", "here");
  Program serve({kServe, "--port=0"}, {"BUILD_WORKING_DIRECTORY=" + here.path()});
  Client client(serve.ReadPort());
  client.Send("GET /file HTTP/1.0\r\n\r\n");
  EXPECT_TRUE(client.ReceiveRest().ends_with("\r\n\r\nhere"));
}

TEST(ServeArguments, ABadDirectoryGetsOneLine) {
  for (const auto& [directory, line] :
       {std::pair{"/no/such", "serve: cannot serve /no/such: No such file or directory\n"},
        {"/dev/null", "serve: cannot serve /dev/null: Not a directory\n"}}) {
    Program serve({kServe, "--port=0", directory});
    EXPECT_EQ(serve.ReadRest(), line);
    EXPECT_EQ(serve.Wait(), 1);
  }
}

TEST(ServeLog, RecordsEachRequestAsTextAndCountsIt) {
  const TempDirectory here;
  here.Write("file", "here");
  Program serve(
      {kServe, "--port=0", "--metrics_port=0", "--access_log=" + here / ".log", here.path()});
  const uint16_t port = serve.ReadPort();
  const auto metrics_port = std::stoi(serve.last_line().substr(serve.last_line().rfind(':') + 1));
  auto fetch = [](uint16_t from, const std::string& target) {
    Client client(from);
    client.Send("GET " + target + " HTTP/1.0\r\n\r\n");
    return client.ReceiveRest();
  };
  fetch(port, "/file");
  fetch(port, "/a\"b\xff");
  const std::string metrics = fetch(metrics_port, "/metrics");
  for (const char* line : {"\nserve_responses_total{class=\"2xx\"} 1\n",
                           "\nserve_responses_total{class=\"4xx\"} 1\n", "\nweft_fibers{"}) {
    EXPECT_NE(metrics.find(line), std::string::npos) << line;
  }
  serve.Signal(SIGTERM);
  EXPECT_EQ(serve.Wait(), 0);
  const std::string log = here.Read(".log");
  EXPECT_TRUE(log.starts_with("127.0.0.1 - - [")) << log;
  EXPECT_NE(log.find(" +0000] \"GET /file HTTP/1.0\" 200 4\n"), std::string::npos) << log;
  EXPECT_TRUE(log.ends_with("\"GET /a\\\"b\\xff HTTP/1.0\" 404 14\n")) << log;
}

TEST(ServeLog, ALogThatNobodyReadsStallsNeitherServingNorExit) {
  const TempDirectory here;
  Program serve({kServe, "--port=0", "--access_log=-", here.path()});
  Client client(serve.ReadPort());
  for (int i = 0; i < 300; ++i) {  // Several times what the pipe holds.
    client.Send(RequestFor("/missing?" + std::string(1500, 'x'), "HEAD"));
    ASSERT_EQ(ReadHead(client).status, 404);
  }
  // Standard error is the same pipe, and must have no room even for a short warning.
  const std::string path = "/proc/" + std::to_string(serve.pid()) + "/fd/2";
  const UniqueFd errors(open(path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
  while (write(errors.get(), "x", 1) == 1) {
  }
  ASSERT_EQ(errno, EAGAIN);
  serve.Signal(SIGTERM);
  EXPECT_EQ(serve.Wait(), 0);
}

void Fetch(Client& client, const std::string& target) {
  client.Send(RequestFor(target, "HEAD"));
  EXPECT_EQ(ReadHead(client).status, 404);
}

TEST(ServeLog, SighupOpensARotatedLogAgainAndNeverEndsTheServer) {
  const TempDirectory here;
  Program serve({kServe, "--port=0", kNoStalls, "--access_log=" + here / ".log", here.path()});
  Client client(serve.ReadPort());
  Fetch(client, "/before");
  while (here.Read(".log").empty()) usleep(1000);
  std::filesystem::rename(here / ".log", here / ".log.1");
  serve.Signal(SIGHUP);
  while (here.Read(".log").empty()) Fetch(client, "/after"), usleep(1000);
  EXPECT_NE(here.Read(".log.1").find("/before"), std::string::npos);

  Program bare({kServe, "--port=0", kNoStalls, here.path()});
  Client other(bare.ReadPort());
  bare.Signal(SIGHUP);
  Fetch(other, "/still-there");
  bare.Signal(SIGTERM);
  EXPECT_EQ(bare.Wait(), 0);
}

void ExpectAWholeLogAfterAFullDisk(bool room_comes) {
  const TempDirectory here;
  Program serve({kServe, "--port=0", kNoStalls, "--access_log=" + here / ".log", here.path()});
  Client client(serve.ReadPort());
  rlimit size{.rlim_cur = 760, .rlim_max = RLIM_INFINITY};  // Ten lines, and room for a notice.
  ASSERT_EQ(prlimit(serve.pid(), RLIMIT_FSIZE, &size, nullptr), 0);
  for (int i = 0; i < 200; ++i) Fetch(client, "/full");
  EXPECT_NE(serve.ReadLine().find("writing the access log"), std::string::npos);
  if (room_comes) size.rlim_cur = RLIM_INFINITY;
  ASSERT_EQ(prlimit(serve.pid(), RLIMIT_FSIZE, &size, nullptr), 0);
  Fetch(client, "/room");
  serve.Signal(SIGTERM);
  EXPECT_EQ(serve.Wait(), 0);
  int accounted = 0;
  std::istringstream log(here.Read(".log"));
  for (std::string line; std::getline(log, line);) {
    const bool notice = line.starts_with("# ");
    EXPECT_TRUE(notice ? line.ends_with(" lines were dropped")
                       : line.rfind("127.0.0.1") == 0 && line.ends_with(" 404 0"))
        << line;
    accounted += notice ? std::stoi(line.substr(2)) : 1;
  }
  EXPECT_EQ(accounted, 201);
}

TEST(ServeLog, AFullDiskTearsNoLineAndEveryLossIsCounted) {
  for (const bool room_comes : {false, true}) ExpectAWholeLogAfterAFullDisk(room_comes);
}

TEST(ServeTls, WorksWithCurlAndReloadsOnSighup) {
  if (!Installed("curl")) GTEST_SKIP() << "no curl";
  const TempDirectory here;
  here.Write("file", "secure");
  auto install = [&](const tls::TestAuthority& authority) {
    const tls::Identity identity = authority.Issue("127.0.0.1");
    here.Write(".cert", identity.certificate_chain);
    here.Write(".key", identity.private_key);
    here.Write(".root", authority.root());
  };
  install(tls::TestAuthority());
  Program serve({kServe, "--port=0", kNoStalls, "--tls_cert=" + here / ".cert",
                 "--tls_key=" + here / ".key", here.path()});
  const std::string curl = "curl -s --noproxy '*' --cacert " + here / ".root" +
                           " https://127.0.0.1:" + std::to_string(serve.ReadPort()) + "/file";
  EXPECT_EQ(Shell(curl), "secure");

  here.Write(".key", "half written");
  serve.Signal(SIGHUP);
  EXPECT_NE(serve.ReadLine().find("keeping the old certificate: TLS: " +
                                  here / ".key has no private key"),
            std::string::npos)
      << serve.last_line();
  EXPECT_EQ(Shell(curl), "secure");
  install(tls::TestAuthority());
  EXPECT_EQ(Shell(curl), "");
  serve.Signal(SIGHUP);
  EXPECT_TRUE(serve.ReadLine().ends_with("reloaded the certificate"));
  EXPECT_EQ(Shell(curl), "secure");

  Program alone({kServe, "--port=0", "--tls_cert=" + here / ".cert"});
  EXPECT_EQ(alone.ReadRest(), "serve: --tls_cert and --tls_key go together\n");
  Program unset({kServe, "--port=0", "--tls_cert=", "--tls_key="});
  EXPECT_EQ(unset.ReadRest(), "serve: --tls_cert and --tls_key cannot be empty\n");
}

}  // namespace
}  // namespace weft::testing
