// What starts each server. In flags and settings, ":PORT" and ":UPSTREAM" stand for its ports.

#ifndef WEFT_TOOLS_BENCH_COMMANDS_H_
#define WEFT_TOOLS_BENCH_COMMANDS_H_

#include <string>
#include <vector>

#include "weft/tools/bench/catalog.h"
#include "weft/tools/bench/server.h"

namespace weft::bench {

// A program beside this one, in the build's output.
std::string Built(const std::string& path);

// One of Weft's, with one loop.
Command Tool(const std::string& path, const std::vector<std::string>& flags = {});

// The path of peer.go's program, which is built on first use.
std::string GoPeer(const Setup& setup);

inline constexpr char kNginxEvents[] = "events { worker_connections 10240; multi_accept on; } ";

// One process, which does the work itself. `setup` outlives it.
Command Nginx(const Setup& setup, const std::string& configuration);
Command NginxHttp(const Setup& setup, const std::string& listen, const std::string& settings,
                  const std::string& events = kNginxEvents);
// The settings for HTTPS, with one ticket for each handshake, as Weft gives.
std::string NginxTls(const Setup& setup);

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_COMMANDS_H_
