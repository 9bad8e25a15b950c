// Many HTTP clients on loopback, some of them rude, that check every byte they get. They use plain
// sockets, on one thread.

#ifndef WEFT_TOOLS_SOAK_CROWD_H_
#define WEFT_TOOLS_SOAK_CROWD_H_

#include <sys/epoll.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "weft/loop/unique_fd.h"

namespace weft::testing {

class Crowd {
 public:
  struct Counts {
    uint64_t replies = 0;
    uint64_t bytes = 0;
    uint64_t connections = 0;
    uint64_t resets = 0;
    uint64_t stalls = 0;
    uint64_t excused = 0;
    size_t most_open = 0;
  };

  // File n is served as "/n". The clients are divided among `ports`.
  Crowd(const std::vector<std::string>& files, std::vector<uint16_t> ports, size_t size);

  // Anything wrong fails the test.
  void RunFor(absl::Duration time);
  // Lets the requests under way finish, and closes every connection.
  void Disperse();
  // Requests that began before now, or begin within `time`, may be refused. So may the next on a
  // connection that is idle meanwhile, which the server may close to make room. Wrong bytes never
  // may.
  void Excuse(absl::Duration time);

  const Counts& counts() const { return counts_; }

 private:
  enum class Plan : uint8_t { kRead, kStall, kReset };

  struct Client {
    UniqueFd socket;
    bool asking = false;
    bool stalled = false;
    Plan plan = Plan::kRead;
    absl::Time begun;
    absl::Time idle_since;  // The earliest that the server may have found its connection idle.
    std::string unsent;
    std::string head;
    std::string_view expected;  // What is left of the body.
    int status = 200;
  };

  void Step();
  void Wake(Client& client);
  void Connect(Client& client);
  void Ask(Client& client);
  void Advance(Client& client);
  // Returns whether to read on.
  bool Take(Client& client, std::string_view bytes);
  void Refused(Client& client, std::string_view how);
  void Rest(Client& client);
  void Close(Client& client, bool reset);
  void WakeWithin(Client& client, absl::Duration longest);
  size_t Below(size_t limit) { return random_() % limit; }

  const std::vector<std::string>& files_;
  const std::vector<uint16_t> ports_;
  std::vector<Client> clients_;
  const UniqueFd poller_{epoll_create1(EPOLL_CLOEXEC)};
  std::multimap<absl::Time, Client*> alarms_;
  std::string buffer_ = std::string(size_t{256} << 10, '\0');
  std::minstd_rand random_{1};
  absl::Time excused_until_ = absl::InfinitePast();
  bool dispersing_ = false;
  size_t open_ = 0;
  size_t asking_ = 0;
  Counts counts_;
};

}  // namespace weft::testing

#endif  // WEFT_TOOLS_SOAK_CROWD_H_
