// A chat room, with its page at http://127.0.0.1:8080. An argument gives another port.
//
// Each connection has two fibers: one publishes what its client says, and one sends it what
// everyone has said. The topic makes a burst wait for healthy readers and drops slow ones. On
// SIGINT or SIGTERM, each socket closes with 1001, and the page says goodbye.

#include <iostream>
#include <optional>
#include <string>

#include "weft/coro/combine.h"
#include "weft/coro/run_main.h"
#include "weft/coro/status.h"
#include "weft/coro/topic.h"
#include "weft/net/http/router.h"
#include "weft/net/http/server.h"
#include "weft/net/http/websocket.h"

namespace {

using weft::http::Request;
using weft::http::Response;
using weft::http::WebSocket;
using Room = weft::Topic<std::string>;

constexpr char kPage[] = R"(<!doctype html>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Weft chat</title>
<style>
  body { font: 1rem sans-serif; max-width: 40rem; margin: 0 auto; height: 100vh; display: grid; grid-template-rows: 1fr auto }
  div { overflow-y: auto; overflow-wrap: anywhere }
  input { font: inherit; width: 100%; box-sizing: border-box; margin: 1rem 0; padding: 0.5rem }
</style>
<div role="log"></div>
<form><input aria-label="Message" placeholder="Say something" maxlength="1000" disabled></form>
<script>
  const [log, input] = document.querySelectorAll("div, input");
  function show(text) {
    const line = log.appendChild(document.createElement("p"));
    line.textContent = text;
    line.scrollIntoView();
  }
  const socket = new WebSocket(location.origin.replace("http", "ws") + "/ws");
  socket.onopen = () => { input.disabled = false; input.focus(); };
  socket.onmessage = (event) => show(event.data);
  socket.onclose = (event) => {
    input.disabled = true;
    show(event.reason ? "Goodbye: " + event.reason : "The connection was lost.");
  };
  input.form.onsubmit = (event) => {
    event.preventDefault();
    if (input.value) socket.send(input.value);
    input.value = "";
  };
</script>
)";

absl::Status Chat(Room& room, WebSocket& socket, const std::string& name) {
  weft::Subscription news(room);
  auto listen = [&]() -> absl::Status {
    for (;;) {
      WEFT_ASSIGN_OR_RETURN(const auto message, socket.Receive());
      if (!message) return absl::OkStatus();
      if (message->binary) return socket.Close(1003, "this room takes only text");
      WEFT_RETURN_IF_ERROR(room.Publish(name + ": " + message->data));
    }
  };
  auto tell = [&]() -> absl::Status {
    WEFT_RETURN_IF_ERROR(socket.Send("You are " + name));
    for (;;) {
      WEFT_ASSIGN_OR_RETURN(const auto line, news.Receive());
      WEFT_RETURN_IF_ERROR(socket.Send(*line));
    }
  };
  const absl::Status status = weft::Race(listen, tell);
  return news.dropped() ? socket.Close(1008, "you fell too far behind") : status;
}

absl::Status Main(const std::string& port) {
  Room room;
  weft::http::Router router;
  router.Add("GET", "/", [](Request&, Response& response) {
    response.AddHeader("Content-Type", "text/html; charset=utf-8");
    return response.Send(kPage);
  });
  router.Add("GET", "/ws", [&room](Request& request, Response& response) {
    const std::string name = "guest " + std::to_string(request.peer_address().port());
    auto chat = [&](WebSocket& socket) { return Chat(room, socket, name); };
    return weft::http::AcceptWebSocket(request, response, chat, {.max_message_size = 4096});
  });
  WEFT_ASSIGN_OR_RETURN(auto listener, weft::net::TcpListener::Bind("127.0.0.1:" + port));
  std::cout << "listening on http://" << listener.address().ToString() << '\n' << std::flush;
  return weft::http::Serve(listener, router);
}

}  // namespace

int main(int argc, char** argv) {
  return weft::RunMain([&] { return Main(argc > 1 ? argv[1] : "8080"); });
}
