// What the benchmarks of features.h share.

#ifndef WEFT_TOOLS_BENCH_MICRO_WEFT_FEATURES_H_
#define WEFT_TOOLS_BENCH_MICRO_WEFT_FEATURES_H_

#include <algorithm>
#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "weft/tools/bench/micro/features.h"
#include "weft/tools/bench/micro/weft_timing.h"

namespace weft::bench {

// JSON-like lines, as features.go makes them.
inline std::string Text(size_t size) {
  std::string text;
  for (int64_t i = 0; text.size() < size; ++i)
    absl::StrAppend(&text, R"({"id":)", i, R"(,"name":"user )", i * 7919 % 1000, "\"}\n");
  text.resize(size);
  return text;
}

inline absl::Status Expect(bool right) {
  return right ? absl::OkStatus() : absl::DataLossError("the wrong result");
}

template <typename Step>
absl::Status Repeat(benchmark::State& state, Step step) {
  WEFT_RETURN_IF_ERROR(step());
  while (state.KeepRunning()) WEFT_RETURN_IF_ERROR(step());
  return absl::OkStatus();
}

// Has `work` run in a fiber, with each of the feature's sizes.
inline bool AddFeature(const std::string& name, absl::Status (*work)(benchmark::State&, size_t)) {
  const Feature& feature = *std::ranges::find(kFeatures, name, &Feature::name);
  auto run = [work](benchmark::State& state) {
    InRuntime(state, [&] { return work(state, state.range()); });
  };
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library owns it.
  benchmark::RegisterBenchmark("Weft/" + name, run)
      ->UseRealTime()
      ->MeasureProcessCPUTime()
      ->Arg(feature.small)
      ->Arg(feature.large);
  return true;
}

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_MICRO_WEFT_FEATURES_H_
