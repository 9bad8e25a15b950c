// The peer for //tools/echo: one libuv loop, one shared read buffer, and a write request only when
// the socket is full.
//
//   libuv_echo PORT

#include <uv.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

struct PendingWrite {
  uv_write_t request;
  std::string bytes;
};

void Close(uv_stream_t* stream) {
  auto* handle = reinterpret_cast<uv_handle_t*>(stream);
  if (uv_is_closing(handle) != 0) return;
  uv_close(handle, [](uv_handle_t* closed) { delete reinterpret_cast<uv_tcp_t*>(closed); });
}

void Allocate(uv_handle_t*, size_t, uv_buf_t* buffer) {
  alignas(64) static char shared[256 << 10];
  *buffer = uv_buf_init(shared, sizeof shared);
}

void OnRead(uv_stream_t* stream, ssize_t size, const uv_buf_t* buffer) {
  if (size < 0) return Close(stream);
  if (size == 0) return;
  uv_buf_t reply = uv_buf_init(buffer->base, size);
  int sent = uv_try_write(stream, &reply, 1);
  if (sent == size) return;
  if (sent == UV_EAGAIN) sent = 0;
  if (sent < 0) return Close(stream);

  auto* write = new PendingWrite{.bytes = std::string(buffer->base + sent, size - sent)};
  write->request.data = write;
  reply = uv_buf_init(write->bytes.data(), write->bytes.size());
  uv_read_stop(stream);
  uv_write(&write->request, stream, &reply, 1, [](uv_write_t* request, int status) {
    uv_stream_t* const written = request->handle;
    delete static_cast<PendingWrite*>(request->data);
    if (status < 0) return Close(written);
    uv_read_start(written, Allocate, OnRead);
  });
}

void OnConnection(uv_stream_t* listener, int status) {
  if (status < 0) return;
  auto* client = new uv_tcp_t;
  auto* stream = reinterpret_cast<uv_stream_t*>(client);
  uv_tcp_init(listener->loop, client);
  if (uv_accept(listener, stream) != 0) return Close(stream);
  uv_read_start(stream, Allocate, OnRead);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: libuv_echo PORT\n", stderr);
    return 2;
  }
  std::signal(SIGPIPE, SIG_IGN);
  sockaddr_in address;
  uv_ip4_addr("127.0.0.1", std::stoi(argv[1]), &address);
  uv_tcp_t listener;
  uv_tcp_init(uv_default_loop(), &listener);
  int error = uv_tcp_bind(&listener, reinterpret_cast<sockaddr*>(&address), 0);
  if (error == 0) error = uv_tcp_nodelay(&listener, 1);  // Connections inherit it.
  if (error == 0) error = uv_listen(reinterpret_cast<uv_stream_t*>(&listener), 65535, OnConnection);
  if (error != 0) {
    std::fprintf(stderr, "libuv_echo: %s\n", uv_strerror(error));
    return 1;
  }
  return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
