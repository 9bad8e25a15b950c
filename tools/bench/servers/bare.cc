// The floor: the least that a server can ask of the kernel, with no runtime, timeouts or handling
// of full sockets. It echoes, or answers each read with a canned HTTP reply.
//
//   bare epoll|io_uring echo|http PORT

#include <arpa/inet.h>
#include <liburing.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <string>
#include <string_view>

namespace {

using Buffer = std::array<char, 4096>;

constexpr std::string_view kCanned =
    "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nDate: Thu, 01 Jan 1970 00:00:00 GMT\r\n"
    "Content-Length: 13\r\n\r\nHello, World!";

int RunEpoll(int listener, bool echo) {
  const int set = epoll_create1(0);
  auto watch = [set](int fd, uint32_t events) {
    epoll_event event{.events = events, .data = {.fd = fd}};
    epoll_ctl(set, EPOLL_CTL_ADD, fd, &event);
  };
  watch(listener, EPOLLIN);
  Buffer buffer;
  for (std::array<epoll_event, 1024> events;;) {
    const int count = epoll_wait(set, events.data(), events.size(), -1);
    for (int i = 0; i < count; ++i) {
      const int fd = events[i].data.fd;
      if (fd == listener) {
        watch(accept4(listener, nullptr, nullptr, SOCK_NONBLOCK), EPOLLIN | EPOLLET);
      } else if (const ssize_t size = recv(fd, buffer.data(), buffer.size(), 0); size > 0) {
        const std::string_view reply = echo ? std::string_view(buffer.data(), size) : kCanned;
        send(fd, reply.data(), reply.size(), MSG_NOSIGNAL);
      } else if (size == 0 || errno != EAGAIN) {
        close(fd);
      }
    }
  }
}

int RunRing(int listener, bool echo) {
  io_uring ring;
  const int error =
      -io_uring_queue_init(4096, &ring, IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN);
  if (error != 0) return errno = error;
  std::deque<Buffer> buffers;
  // An entry's data is twice its descriptor, plus 1 for a send.
  auto entry_for = [&](int data) {
    if (io_uring_sq_space_left(&ring) == 0) io_uring_submit(&ring);
    io_uring_sqe* const entry = io_uring_get_sqe(&ring);
    io_uring_sqe_set_data64(entry, data);
    return entry;
  };
  auto receive = [&](int fd) {
    if (std::ssize(buffers) <= fd) buffers.resize(fd + 1);
    io_uring_prep_recv(entry_for(2 * fd), fd, buffers[fd].data(), sizeof(Buffer), 0);
  };
  io_uring_prep_multishot_accept(entry_for(2 * listener), listener, nullptr, nullptr, 0);
  for (;;) {
    io_uring_submit_and_wait(&ring, 1);
    unsigned head = 0;
    unsigned count = 0;
    io_uring_cqe* done = nullptr;
    io_uring_for_each_cqe(&ring, head, done) {
      ++count;
      const int fd = static_cast<int>(done->user_data / 2);
      if (fd == listener) {
        if (done->res >= 0) receive(done->res);
      } else if (done->res <= 0) {
        close(fd);
      } else if (done->user_data % 2 == 1) {
        receive(fd);
      } else {
        const auto reply = echo ? std::string_view(buffers[fd].data(), done->res) : kCanned;
        io_uring_prep_send(entry_for(2 * fd + 1), fd, reply.data(), reply.size(), MSG_NOSIGNAL);
      }
    }
    io_uring_cq_advance(&ring, count);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fputs("usage: bare epoll|io_uring echo|http PORT\n", stderr);
    return 2;
  }
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const sockaddr_in address{.sin_family = AF_INET,
                            .sin_port = htons(std::stoi(argv[3])),
                            .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
      listen(listener, 65535) == 0) {
    const bool echo = argv[2] == std::string_view("echo");
    (argv[1] == std::string_view("epoll") ? RunEpoll : RunRing)(listener, echo);
  }
  std::perror("bare");
  return 1;
}
