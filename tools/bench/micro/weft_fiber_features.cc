// Weft's side of the features in //coro and //net.

#include <cstddef>
#include <deque>
#include <fstream>
#include <optional>
#include <ranges>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/channel.h"
#include "weft/coro/combine.h"
#include "weft/coro/paths.h"
#include "weft/coro/patterns.h"
#include "weft/coro/semaphore.h"
#include "weft/coro/subprocess.h"
#include "weft/coro/topic.h"
#include "weft/net/buffered_stream.h"
#include "weft/net/udp.h"
#include "weft/net/unix.h"
#include "weft/tools/bench/micro/weft_features.h"

namespace weft::bench {
namespace {

template <size_t Count>
absl::Status SelectAmong(benchmark::State& state) {
  std::deque<Channel<int>> channels;
  for (size_t i = 0; i < Count; ++i) channels.emplace_back(1);
  size_t next = 0;
  return Repeat(state, [&] {
    next = (next + 1) % Count;
    WEFT_RETURN_IF_ERROR(channels[next].Send(1));
    std::optional<int> value;
    auto select = [&]<size_t... I>(std::index_sequence<I...>) {
      return Select(channels[I].Receiving(value)...);
    };
    return Expect(select(std::make_index_sequence<Count>()).value_or(Count) == next);
  });
}

absl::Status Selects(benchmark::State& state, size_t size) {
  return size == 2 ? SelectAmong<2>(state) : SelectAmong<8>(state);
}

absl::Status Nest(size_t depth) {
  if (depth == 0) return BeginWait();
  const Timeout timeout(absl::Seconds(10 + depth));
  return Nest(depth - 1);
}

absl::Status Timeouts(benchmark::State& state, size_t size) {
  return Repeat(state, [&] { return Nest(size); });
}

absl::Status Cancels(benchmark::State& state, size_t size) {
  return Repeat(state, [&] {
    size_t cancelled = 0;
    WithScope([&](Scope& scope) {
      for (size_t i = 0; i < size; ++i)
        WEFT_RETURN_IF_ERROR(scope.Spawn([&] { cancelled += Sleep(absl::Hours(1)).ok() ? 0 : 1; }));
      Yield();
      scope.Cancel();
      return absl::OkStatus();
    }).IgnoreError();
    return Expect(cancelled == size);
  });
}

absl::Status ForEaches(benchmark::State& state, size_t size) {
  return Repeat(state, [&] {
    return ForEach(std::views::iota(size_t{0}, size), {}, [](size_t) { Yield(); });
  });
}

absl::Status Topics(benchmark::State& state, size_t size) {
  constexpr int kValues = 100;
  return Repeat(state, [&] {
    Topic<int> topic;
    return WithScope([&](Scope& scope) {
      auto listen = [&] {
        Subscription subscription(topic);
        for (int i = 0; i < kValues; ++i) {
          WEFT_ASSIGN_OR_RETURN(const auto value, subscription.Receive());
          WEFT_RETURN_IF_ERROR(Expect(*value == i));
        }
        return absl::OkStatus();
      };
      for (size_t i = 0; i < size; ++i) WEFT_RETURN_IF_ERROR(scope.Spawn(listen));
      while (topic.subscribers() < size) Yield();
      for (int i = 0; i < kValues; ++i, Yield()) WEFT_RETURN_IF_ERROR(topic.Publish(i));
      return absl::OkStatus();
    });
  });
}

absl::Status Semaphores(benchmark::State& state, size_t size) {
  Semaphore permits(2);
  auto use = [&] {
    for (int i = 0; i < 100; ++i) {
      WEFT_RETURN_IF_ERROR(permits.Acquire());
      Yield();
      permits.Release();
    }
    return absl::OkStatus();
  };
  return Repeat(state, [&] {
    return WithScope([&](Scope& scope) {
      for (size_t i = 0; i < size; ++i) WEFT_RETURN_IF_ERROR(scope.Spawn(use));
      return absl::OkStatus();
    });
  });
}

absl::Status Lines(benchmark::State& state, size_t size) {
  constexpr int kLines = 100;
  WEFT_ASSIGN_OR_RETURN(auto ends, net::UnixStream::Pair());
  net::BufferedStream out(ends.first);
  net::BufferedStream in(ends.second);
  const std::string line = std::string(size - 1, 'x') + '\n';
  auto write = [&] {
    for (int i = 0; i < kLines; ++i) WEFT_RETURN_IF_ERROR(out.WriteAll(line));
    return out.Flush();
  };
  auto read = [&] {
    for (int i = 0; i < kLines; ++i)
      WEFT_RETURN_IF_ERROR(Expect(in.ReadUntil("\n").value_or("").size() + 1 >= size));
    return absl::OkStatus();
  };
  return Repeat(state, [&] { return All(read, write); });
}

absl::Status Datagrams(benchmark::State& state, size_t size) {
  WEFT_ASSIGN_OR_RETURN(net::UdpSocket server, net::UdpSocket::Bind("127.0.0.1:0"));
  WEFT_ASSIGN_OR_RETURN(net::UdpSocket client, net::UdpSocket::Connect(server.address()));
  auto echo = [&]() -> absl::Status {
    for (std::string buffer(size, '\0');;) {
      WEFT_ASSIGN_OR_RETURN(const IncomingDatagram got, server.Receive(buffer));
      WEFT_RETURN_IF_ERROR(server.Send(buffer, got.from));
    }
  };
  std::string text = Text(size);
  return WithService(echo, [&] {
    return Repeat(state, [&] {
      WEFT_RETURN_IF_ERROR(client.Send(text));
      return client.Receive(text).status();
    });
  });
}

absl::Status Listings(benchmark::State& state, size_t size) {
  for (size_t i = 0; i < size; ++i) std::ofstream(absl::StrCat(feature_directory, "/", i));
  return Repeat(state, [&] {
    WEFT_ASSIGN_OR_RETURN(const auto entries, ListDirectory(feature_directory));
    return Expect(entries.size() == size);
  });
}

absl::Status FileReads(benchmark::State& state, size_t size) {
  const std::string path = feature_directory + "/file";
  WEFT_RETURN_IF_ERROR(ReplaceFile(path, Text(size)));
  return Repeat(state, [&] { return Expect(ReadFile(path).value_or("").size() == size); });
}

absl::Status Replacements(benchmark::State& state, size_t size) {
  const std::string text = Text(size);
  return Repeat(state, [&] { return ReplaceFile(feature_directory + "/file", text); });
}

absl::Status Copies(benchmark::State& state, size_t size) {
  const std::string path = feature_directory + "/file";
  WEFT_RETURN_IF_ERROR(ReplaceFile(path, Text(size)));
  return Repeat(state, [&] { return CopyFile(path, feature_directory + "/copy"); });
}

absl::Status Captures(benchmark::State& state, size_t size) {
  const std::string text = Text(size);
  return Repeat(state, [&] {
    WEFT_ASSIGN_OR_RETURN(const Captured captured, Capture({.command = {"cat"}}, text));
    return Expect(captured.output.size() == size);
  });
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
[[maybe_unused]] const bool kAdded =
    AddFeature("select", Selects) && AddFeature("timeout", Timeouts) &&
    AddFeature("cancel", Cancels) && AddFeature("for_each", ForEaches) &&
    AddFeature("topic", Topics) && AddFeature("semaphore", Semaphores) &&
    AddFeature("lines", Lines) && AddFeature("udp", Datagrams) &&
    AddFeature("list_directory", Listings) && AddFeature("read_file", FileReads) &&
    AddFeature("replace_file", Replacements) && AddFeature("copy_file", Copies) &&
    AddFeature("capture", Captures);

}  // namespace
}  // namespace weft::bench
