// Runs a Weft loop inside a program that already has a plain poll() loop. The program's own event
// source is a pipe that a thread writes to.

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <thread>

#include "weft/loop/loop.h"
#include "weft/loop/timer.h"

int main() {
  auto created = weft::Loop::Create();
  std::array<int, 2> own_pipe;
  if (!created.ok() || pipe(own_pipe.data()) != 0) return 1;
  weft::Loop& loop = **created;
  const weft::Result<int> weft_fd = loop.EmbeddingFd();
  if (!weft_fd.ok()) return 1;

  bool finished = false;
  weft::Timer timer;
  std::jthread other([&] { close(own_pipe[1]); });

  std::array<pollfd, 2> watched{
      {{.fd = own_pipe[0], .events = POLLIN}, {.fd = *weft_fd, .events = POLLIN}}};
  while (!finished) {
    // No timeout is needed: Weft's descriptor also stands for its timers and posts.
    if (poll(watched.data(), watched.size(), -1) < 0) continue;
    if (watched[1].revents != 0) loop.RunNoWait();
    if (watched[0].revents == 0) continue;

    std::puts("poll: the program's own event");
    watched[0].fd = -1;
    timer.Start(loop, absl::Milliseconds(10), [&] {
      std::puts("weft: a timer that was started outside the loop");
      other = std::jthread([&] {
        loop.Post([&] {
          std::puts("weft: a post from another thread");
          finished = true;
        });
      });
    });
  }
}
