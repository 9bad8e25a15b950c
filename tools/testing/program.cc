#include "weft/tools/testing/program.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <utility>

#include "gtest/gtest.h"

namespace weft::testing {
namespace {

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

std::string ReadUpTo(int fd, size_t limit, int& error) {
  std::string all;
  for (std::string buffer(std::min<size_t>(limit, 65536), '\0'); all.size() < limit;) {
    const ssize_t size = read(fd, buffer.data(), std::min(buffer.size(), limit - all.size()));
    error = size < 0 ? errno : 0;
    if (size <= 0) break;
    all.append(buffer, 0, size);
  }
  return all;
}

}  // namespace

Program::Program(std::vector<std::string> command, std::vector<std::string> environment) {
  for (char** entry = environ; *entry != nullptr; ++entry) environment.emplace_back(*entry);
  int ends[2];
  EXPECT_EQ(pipe2(ends, O_CLOEXEC), 0);
  output_ = UniqueFd(ends[0]);
  const UniqueFd theirs(ends[1]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDERR_FILENO);
  EXPECT_EQ(posix_spawnp(&pid_, command[0].c_str(), &actions, nullptr, Pointers(command).data(),
                         Pointers(environment).data()),
            0);
  posix_spawn_file_actions_destroy(&actions);
}

Program::~Program() {
  if (pid_ < 0) return;
  Signal(SIGKILL);
  Wait();
}

std::string Program::ReadLine() {
  last_line_.clear();
  for (char byte = 0; read(output_.get(), &byte, 1) == 1 && byte != '\n';) last_line_ += byte;
  return last_line_;
}

std::string Program::ReadRest() {
  int error = 0;
  return ReadUpTo(output_.get(), static_cast<size_t>(-1), error);
}

uint16_t Program::ReadPort() {
  const std::string line = ReadLine();
  const int64_t port =
      std::strtol(line.c_str() + (line.rfind(':', line.find(" (")) + 1), nullptr, 10);
  if (port == 0) throw std::runtime_error("the program gave no port, but said: " + line);
  return port;
}

void Program::Signal(int signal) const {
  ASSERT_GT(pid_, 0);
  kill(pid_, signal);
}

int Program::Wait() {
  int status = 0;
  EXPECT_GT(waitpid(std::exchange(pid_, -1), &status, 0), 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

int64_t Program::Status(std::string_view field) const {
  std::ifstream status("/proc/" + std::to_string(pid_) + "/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field)) return std::stoll(line.substr(field.size() + 1));
  }
  ADD_FAILURE() << "no " << field;
  return 0;
}

std::string Shell(const std::string& script, std::vector<std::string> environment) {
  Program shell({"/bin/sh", "-c", script}, std::move(environment));
  std::string output = shell.ReadRest();
  shell.Wait();
  return output;
}

bool Installed(const std::string& program) { return !Shell("command -v " + program).empty(); }

Acceptor::Acceptor(bool listening) : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const raw = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  EXPECT_TRUE(bind(socket_.get(), raw, size) == 0 &&
              (!listening || listen(socket_.get(), 64) == 0) &&
              getsockname(socket_.get(), raw, &size) == 0);
  port_ = ntohs(address.sin_port);
}

Client Acceptor::Accept() {
  return Client(UniqueFd(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC)));
}

void Client::Reset() {
  const linger abort{.l_onoff = 1};
  setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &abort, sizeof abort);
  socket_ = {};
}

Client::Client(uint16_t port) : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    socket_ = {};
  }
}

void Client::Send(std::string_view bytes) {
  EXPECT_EQ(send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
}

void Client::CloseWrite() { EXPECT_EQ(shutdown(socket_.get(), SHUT_WR), 0); }

std::string Client::Receive(size_t size) { return ReadUpTo(socket_.get(), size, error_); }

}  // namespace weft::testing
