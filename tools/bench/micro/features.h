// The sweep over Weft's features: each is timed at a small and a large size, on one loop, beside
// the same work in features.go.

#ifndef WEFT_TOOLS_BENCH_MICRO_FEATURES_H_
#define WEFT_TOOLS_BENCH_MICRO_FEATURES_H_

#include <string>

namespace weft::bench {

struct Feature {
  const char* name;
  int small;
  int large;
};

inline constexpr Feature kFeatures[] = {
    // By the number of channels, fibers or items.
    {"select", 2, 8},
    {"timeout", 1, 300},
    {"cancel", 3, 30'000},
    {"for_each", 30, 30'000},
    {"topic", 3, 3000},
    {"semaphore", 3, 3000},
    {"list_directory", 3, 30'000},
    {"query", 3, 3000},
    // By bytes.
    {"lines", 30, 300'000},
    {"udp", 30, 30'000},
    {"read_file", 300, 30'000'000},
    {"replace_file", 300, 3'000'000},
    {"copy_file", 300, 30'000'000},
    {"capture", 30, 30'000'000},
    {"gzip", 3000, 3'000'000},
    {"gunzip", 3000, 3'000'000},
    {"quote_json", 30, 3'000'000},
    {"multipart", 300, 3'000'000},
    {"fetch", 30, 3'000'000},
    {"upload", 30, 3'000'000},
    {"reverse_proxy", 30, 3'000'000},
    {"events", 30, 300'000}};

// An empty directory, for those that use files. It is set before each runs.
inline std::string feature_directory;

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_MICRO_FEATURES_H_
