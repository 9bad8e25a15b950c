// What the two gRPC callers share. Each is run as
//
//   PROGRAM say|repeat|chat PORT IN_FLIGHT SIZE [ROOTS]
//
// and keeps that many calls going until standard input ends. For each line on standard input it
// prints how many replies it has had and checked.

#ifndef WEFT_TOOLS_BENCH_SERVERS_GRPC_WORK_H_
#define WEFT_TOOLS_BENCH_SERVERS_GRPC_WORK_H_

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <thread>

#include "weft/tools/bench/servers/echo.pb.h"

namespace weft::bench {

inline std::string Contents(const char* path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

struct Work {
  Work(int argc, char** argv) {
    if (argc < 5) Fail("give say|repeat|chat PORT IN_FLIGHT SIZE [ROOTS]");
    kind = argv[1];
    target = std::string("ipv4:127.0.0.1:") + argv[2];
    in_flight = std::stoi(argv[3]);
    note.set_text(std::string(std::stoi(argv[4]), 'x'));
    if (argc > 5) roots = Contents(argv[5]);
    std::thread([this] {
      for (std::string line; std::getline(std::cin, line);)
        std::cout << replies << '\n' << std::flush;
      std::_Exit(0);
    }).detach();
  }

  [[noreturn]] static void Fail(const std::string& why) {
    std::cerr << why << '\n';
    std::_Exit(1);
  }

  void Count(const ::bench::Note& reply) {
    if (reply.text() != note.text()) Fail("a reply was wrong");
    replies.fetch_add(1, std::memory_order_relaxed);
  }

  std::string kind;
  std::string target;
  int in_flight = 0;
  ::bench::Note note;
  std::string roots;
  std::atomic<uint64_t> replies = 0;
};

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_SERVERS_GRPC_WORK_H_
