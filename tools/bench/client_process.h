// A program that makes load, with pipes for its standard input and output. If `pinned`, it keeps to
// the second core.

#ifndef WEFT_TOOLS_BENCH_CLIENT_PROCESS_H_
#define WEFT_TOOLS_BENCH_CLIENT_PROCESS_H_

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstddef>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "weft/tools/bench/server.h"

namespace weft::bench {

class ClientProcess {
 public:
  explicit ClientProcess(std::vector<std::string> words, bool pinned = true) {
    std::vector<char*> argv(words.size() + 1);
    for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
    int in[2];
    int out[2];
    Check(pipe2(in, O_CLOEXEC) == 0 && pipe2(out, O_CLOEXEC) == 0 && (pid_ = fork()) >= 0, "fork");
    if (pid_ == 0) {
      std::optional<Pin> pin;
      if (pinned) pin.emplace(1);
      dup2(in[0], STDIN_FILENO);
      dup2(out[1], STDOUT_FILENO);
      execvp(argv[0], argv.data());
      _exit(1);
    }
    close(in[0]);
    close(out[1]);
    input_ = in[1];
    output_ = fdopen(out[0], "r");
    clock_getcpuclockid(pid_, &clock_);
  }
  ClientProcess(const ClientProcess&) = delete;
  ~ClientProcess() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
    close(input_);
    std::fclose(output_);
  }

  // Empty at the end.
  std::string ReadLine() {
    char line[4096];
    return std::fgets(line, sizeof line, output_) != nullptr ? line : "";
  }
  // As "servers/grpc_work.h" says.
  double Replies() {
    const std::string line = write(input_, "\n", 1) == 1 ? ReadLine() : "";
    Check(!line.empty(), "the caller has failed");
    return std::stod(line);
  }
  int64_t CpuNanos() const { return Nanos(clock_); }

 private:
  pid_t pid_ = -1;
  int input_ = -1;
  std::FILE* output_ = nullptr;
  clockid_t clock_ = 0;
};

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_CLIENT_PROCESS_H_
