#include "weft/tools/bench/server.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <optional>
#include <sstream>
#include <stdexcept>

namespace weft::bench {
namespace {

sockaddr_in Loopback(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

Socket NewSocket() {
  Socket made(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  Check(made.fd() >= 0, "no socket could be opened; see ulimit -n");
  const int on = 1;
  setsockopt(made.fd(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return made;
}

}  // namespace

void Check(bool ok, const char* what) {
  if (!ok) throw std::runtime_error(what);
}

int64_t Nanos(clockid_t clock) {
  timespec now;
  Check(clock_gettime(clock, &now) == 0, "the server has ended");
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

Socket Socket::Connect(uint16_t port) {
  Socket made = NewSocket();
  const sockaddr_in address = Loopback(port);
  if (connect(made.fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return {};
  const linger reset{.l_onoff = 1};
  setsockopt(made.fd_, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  fcntl(made.fd_, F_SETFL, O_NONBLOCK);
  return made;
}

Socket Socket::Listen() {
  Socket made = NewSocket();
  const sockaddr_in address = Loopback(0);
  Check(bind(made.fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
            listen(made.fd_, 4096) == 0,
        "no port is free");
  return made;
}

Socket::~Socket() {
  if (fd_ >= 0) close(fd_);
}

uint16_t Socket::port() const {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  getsockname(fd_, reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin_port);
}

Pin::Pin(int index) {
  sched_getaffinity(0, sizeof before_, &before_);
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &before_) || index-- != 0) continue;
    cpu_set_t one{};
    CPU_SET(core, &one);
    sched_setaffinity(0, sizeof one, &one);
  }
}

Server::Server(const Command& command, const std::string& log, bool pinned) : pinned_(pinned) {
  std::vector<std::string> words =
      command({std::to_string(port_), std::to_string(upstream_.port())});
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  pid_ = fork();
  Check(pid_ >= 0, "fork");
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::optional<Pin> pin;
    if (pinned) pin.emplace(0);
    const int output = open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    execvp(argv[0], argv.data());
    std::perror("cannot run it");
    _exit(1);
  }
  clock_getcpuclockid(pid_, &clock_);
  for (int tries = 0; tries < 2000; ++tries) {
    if (Socket::Connect(port_).fd() >= 0) return;
    if (siginfo_t info{}; waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT), info.si_pid)
      break;
    usleep(5000);
  }
  Stop();
  std::ostringstream message;
  message << words[0] << " did not start: " << std::ifstream(log).rdbuf();
  throw std::runtime_error(message.str());
}

void Server::Stop() {
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

double Server::Memory() const {
  double kib = 0;
  std::ifstream status("/proc/" + std::to_string(pid_) + "/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmRSS:") || line.starts_with("VmPTE:")) kib += std::stod(line.substr(6));
  }
  return kib * 1024;
}

}  // namespace weft::bench
