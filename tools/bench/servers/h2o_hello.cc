// The peer for servers/hello over HTTP/2: "Hello, World!" on one libh2o loop, in cleartext.
//
//   h2o_hello PORT
//
// Without libh2o it still builds, so that the rest of the comparison can, and says what to install.

#include <cstdio>

#ifdef WEFT_HAVE_H2O

#include <arpa/inet.h>
#include <h2o.h>
#include <malloc.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <csignal>
#include <cstdint>
#include <string>
#include <string_view>

namespace {

constexpr std::string_view kGreeting = "Hello, World!";

int Greet(h2o_handler_t*, h2o_req_t* request) {
  static h2o_generator_t generator = {};
  request->res.status = 200;
  request->res.reason = "OK";
  request->res.content_length = kGreeting.size();
  h2o_add_header(&request->pool, &request->res.headers, H2O_TOKEN_CONTENT_TYPE, nullptr,
                 H2O_STRLIT("text/plain"));
  // h2o_send_inline would be shorter, but it copies the body.
  h2o_iovec_t body = h2o_iovec_init(kGreeting.data(), kGreeting.size());
  h2o_start_response(request, &generator);
  h2o_send(request, &body, 1, H2O_SEND_STATE_FINAL);
  return 0;
}

// libh2o sets TCP_NODELAY on each connection itself.
void OnConnection(h2o_socket_t* listener, const char* error) {
  if (error != nullptr) return;
  while (h2o_socket_t* client = h2o_evloop_socket_accept(listener))
    h2o_accept(static_cast<h2o_accept_ctx_t*>(listener->data), client);
}

// Returns -1, with errno set, if it fails.
int Listen(uint16_t port) {
  const sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int on = 1;
  const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(fd, 65535) != 0) {
    return -1;
  }
  return fd;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: h2o_hello PORT\n", stderr);
    return 2;
  }
  const int fd = Listen(std::stoi(argv[1]));
  if (fd < 0) {
    std::perror("h2o_hello");
    return 1;
  }
  std::signal(SIGPIPE, SIG_IGN);
  // Otherwise malloc gives the memory of each batch of requests back, and faults it in again.
  mallopt(M_TRIM_THRESHOLD, 256 << 20);

  h2o_globalconf_t config;
  h2o_config_init(&config);
  config.server_name = h2o_iovec_init("", 0);  // Weft sends no Server header either.
  h2o_hostconf_t* host =
      h2o_config_register_host(&config, h2o_iovec_init(H2O_STRLIT("default")), 65535);
  h2o_pathconf_t* path = h2o_config_register_path(host, "/", 0);
  h2o_create_handler(path, sizeof(h2o_handler_t))->on_req = Greet;

  h2o_context_t context;
  h2o_context_init(&context, h2o_evloop_create(), &config);
  h2o_accept_ctx_t accepting = {.ctx = &context, .hosts = config.hosts};
  h2o_socket_t* listener = h2o_evloop_socket_create(context.loop, fd, H2O_SOCKET_FLAG_DONT_READ);
  listener->data = &accepting;
  h2o_socket_read_start(listener, OnConnection);
  for (;;) h2o_evloop_run(context.loop, INT32_MAX);
}

#else

int main() {
  std::fputs("libh2o is not installed; Debian has it in libh2o-evloop-dev\n", stderr);
  return 1;
}

#endif
