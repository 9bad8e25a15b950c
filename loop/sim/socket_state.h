// What a SimHost knows of one socket. Only its own source files include this.

#ifndef WEFT_LOOP_SIM_SOCKET_STATE_H_
#define WEFT_LOOP_SIM_SOCKET_STATE_H_

#include <list>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "weft/loop/sim/sim_host.h"
#include "weft/loop/sim/tcp_end.h"

namespace weft::sim {

struct SimHost::Datagram {
  SocketAddress from;
  std::string bytes;
};

struct SimHost::State {
  void Changed() const {
    if (retry_reader) retry_reader();
    if (retry_writer) retry_writer();
  }

  // The option as it was set, or its default.
  int Option(int level, int name) const;
  bool ResetsOnClose() const;
  void CloseEnds() const {
    if (end != nullptr) end->Close(ResetsOnClose());
    for (const auto& waiting : unaccepted) waiting->Close(/*reset=*/true);
  }

  int family = 0;
  int type = 0;
  bool owns_port = false;
  SocketAddress local;
  SocketAddress peer;
  std::map<std::pair<int, int>, std::string> options;
  Callback<> retry_reader;
  Callback<> retry_writer;
  Label label;
  Caller reader;
  Caller writer;

  std::shared_ptr<TcpEnd> end;

  int backlog = -1;  // Not negative for a listener.
  std::list<std::shared_ptr<TcpEnd>> unaccepted;

  std::list<Datagram> datagrams;
  int error = 0;  // Reported once.
};

}  // namespace weft::sim

#endif  // WEFT_LOOP_SIM_SOCKET_STATE_H_
