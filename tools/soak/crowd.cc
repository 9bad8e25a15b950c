#include "weft/tools/soak/crowd.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "gtest/gtest.h"

namespace weft::testing {
namespace {

constexpr absl::Duration kLongestRest = absl::Seconds(2);
constexpr absl::Duration kPatience =
    absl::Seconds(50);  // Less than the server's for an idle client.

}  // namespace

Crowd::Crowd(const std::vector<std::string>& files, std::vector<uint16_t> ports, size_t size)
    : files_(files), ports_(std::move(ports)), clients_(size) {
  for (Client& client : clients_) WakeWithin(client, kLongestRest / 2);
}

void Crowd::Excuse(absl::Duration time) { excused_until_ = absl::Now() + time; }

void Crowd::RunFor(absl::Duration time) {
  for (const absl::Time end = absl::Now() + time; absl::Now() < end;) Step();
  const absl::Time too_old = absl::Now() - kPatience;
  for (const Client& client : clients_) {
    ASSERT_FALSE(client.asking && client.begun < too_old) << "a request hangs, at: " << client.head;
  }
}

void Crowd::Disperse() {
  dispersing_ = true;
  while (asking_ > 0 && !::testing::Test::HasFailure()) RunFor(absl::Milliseconds(100));
  for (Client& client : clients_) Close(client, false);
}

void Crowd::Step() {
  std::array<epoll_event, 256> events;
  const int count = epoll_wait(poller_.get(), events.data(), events.size(), 2);
  for (int i = 0; i < count; ++i) Advance(*static_cast<Client*>(events[i].data.ptr));
  const absl::Time now = absl::Now();
  for (int i = 0; i < 128 && !alarms_.empty() && alarms_.begin()->first <= now; ++i) {
    Wake(*alarms_.extract(alarms_.begin()).mapped());
  }
}

void Crowd::WakeWithin(Client& client, absl::Duration longest) {
  alarms_.emplace(absl::Now() + longest * Below(1000) / 1000, &client);
}

void Crowd::Wake(Client& client) {
  if (!std::exchange(client.stalled, false)) {
    if (dispersing_) return;
    Ask(client);
  }
  Advance(client);
}

void Crowd::Connect(Client& client) {
  client.socket = UniqueFd(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const sockaddr_in address{.sin_family = AF_INET,
                            .sin_port = htons(ports_[(&client - clients_.data()) % ports_.size()]),
                            .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const auto* const raw = reinterpret_cast<const sockaddr*>(&address);
  ASSERT_TRUE(connect(client.socket.get(), raw, sizeof address) == 0 || errno == EINPROGRESS)
      << std::strerror(errno);
  epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLET, .data = {.ptr = &client}};
  epoll_ctl(poller_.get(), EPOLL_CTL_ADD, client.socket.get(), &event);
  ++counts_.connections;
  counts_.most_open = std::max(counts_.most_open, ++open_);
}

void Crowd::Ask(Client& client) {
  client.idle_since = std::exchange(client.begun, absl::Now());
  if (!client.socket) Connect(client), client.idle_since = client.begun;
  // Each file is a quarter as likely as the one before.
  size_t file = 0;
  while (file + 1 < files_.size() && Below(4) == 0) ++file;
  client.expected = files_[file];
  client.unsent = absl::StrCat("GET /", file, " HTTP/1.1\r\nHost: soak\r\n");
  client.status = Below(4) == 0 && !client.expected.empty() ? 206 : 200;
  if (client.status == 206) {
    const size_t first = Below(client.expected.size());
    client.expected.remove_prefix(first);
    absl::StrAppend(&client.unsent, "Range: bytes=", first, "-\r\n");
  }
  client.unsent += "\r\n";
  client.head.clear();
  const size_t dice = Below(40);
  client.plan = dice == 0 ? Plan::kReset : dice == 1 ? Plan::kStall : Plan::kRead;
  client.asking = true;
  ++asking_;
}

void Crowd::Advance(Client& client) {
  if (!client.asking || client.stalled) return;
  const int fd = client.socket.get();
  if (!client.unsent.empty()) {
    const ssize_t sent = send(fd, client.unsent.data(), client.unsent.size(), MSG_NOSIGNAL);
    if (sent < 0) return errno == EAGAIN ? void() : Refused(client, std::strerror(errno));
    client.unsent.erase(0, sent);
  }
  for (;;) {
    const ssize_t size = recv(fd, buffer_.data(), buffer_.size(), 0);
    if (size < 0 && errno == EAGAIN) return;
    if (size <= 0) return Refused(client, size < 0 ? std::strerror(errno) : "closed");
    if (!Take(client, {buffer_.data(), static_cast<size_t>(size)})) return;
  }
}

bool Crowd::Take(Client& client, std::string_view bytes) {
  if (!client.head.ends_with("\r\n\r\n")) {
    for (; !bytes.empty() && !client.head.ends_with("\r\n\r\n"); bytes.remove_prefix(1)) {
      client.head += bytes[0];
    }
    if (!client.head.ends_with("\r\n\r\n")) return true;
    if (client.head.starts_with("HTTP/1.1 503")) return Refused(client, "503"), false;
    EXPECT_TRUE(
        client.head.starts_with(absl::StrCat("HTTP/1.1 ", client.status)) &&
        absl::StrContains(client.head, absl::StrCat("Length: ", client.expected.size(), "\r")))
        << client.head;
  }
  EXPECT_TRUE(client.expected.starts_with(bytes)) << "wrong bytes after " << client.head;
  client.expected.remove_prefix(std::min(bytes.size(), client.expected.size()));
  counts_.bytes += bytes.size();

  const Plan plan = std::exchange(client.plan, Plan::kRead);
  if (plan == Plan::kReset) {
    ++counts_.resets;
    Close(client, true);
  } else if (client.expected.empty()) {
    ++counts_.replies;
    if (Below(40) == 0) Close(client, false);
  } else if (plan == Plan::kStall) {
    ++counts_.stalls;
    client.stalled = true;
    return WakeWithin(client, 2 * kLongestRest), false;
  } else {
    return true;
  }
  return Rest(client), false;
}

void Crowd::Refused(Client& client, std::string_view how) {
  EXPECT_LE(client.head.empty() ? client.idle_since : client.begun, excused_until_)
      << "refused for no reason: " << how << " " << client.head;
  ++counts_.excused;
  Close(client, true);
  Rest(client);
}

void Crowd::Rest(Client& client) {
  client.asking = false;

  --asking_;
  WakeWithin(client, client.socket ? kLongestRest : absl::Milliseconds(50));
}

void Crowd::Close(Client& client, bool reset) {
  if (!client.socket) return;
  const linger abort{.l_onoff = reset ? 1 : 0};
  setsockopt(client.socket.get(), SOL_SOCKET, SO_LINGER, &abort, sizeof abort);
  client.socket = {};
  --open_;
}

}  // namespace weft::testing
