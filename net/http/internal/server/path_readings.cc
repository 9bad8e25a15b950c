#include "weft/net/http/internal/server/path_readings.h"

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <utility>

#include "absl/strings/str_replace.h"

namespace weft::http::internal {
namespace {

using Step = std::string (*)(std::string_view path);

std::string DropSemicolonParameters(std::string_view path) {
  std::string kept;
  bool dropping = false;
  for (const char c : path) {
    if (c == ';') dropping = true;
    if (c == '/') dropping = false;
    if (!dropping) kept += c;
  }
  return kept;
}

std::string DecodeSlashes(std::string_view path) {
  return absl::StrReplaceAll(path, {{"%2F", "/"}, {"%2f", "/"}});
}

// For a servlet behind a server that decodes paths, as nginx can.
std::string DropDecodedSemicolonParameters(std::string_view path) {
  return DropSemicolonParameters(absl::StrReplaceAll(path, {{"%3B", ";"}, {"%3b", ";"}}));
}

std::string TurnBackslashes(std::string_view path) {
  return absl::StrReplaceAll(path, {{"\\", "/"}, {"%5C", "/"}, {"%5c", "/"}});
}

std::string MergeSlashes(std::string_view path) {
  std::string merged;
  for (const char c : path) {
    if (c != '/' || !merged.ends_with('/')) merged += c;
  }
  return merged;
}

// The distinct results of taking any selection of `steps`, in their order.
std::vector<std::string> Readings(std::string_view path, std::initializer_list<Step> steps) {
  std::vector<std::string> readings = {std::string(path)};
  for (const Step step : steps) {
    const size_t before = readings.size();
    for (size_t i = 0; i < before; ++i) {
      std::string next = step(readings[i]);
      if (std::ranges::find(readings, next) == readings.end()) readings.push_back(std::move(next));
    }
  }
  return readings;
}

}  // namespace

std::vector<std::string> FileSystemReadings(std::string_view path) {
  return Readings(path, {DecodeSlashes, MergeSlashes});
}

std::vector<std::string> UpstreamReadings(std::string_view path) {
  return Readings(path, {DropSemicolonParameters, DecodeSlashes, DropDecodedSemicolonParameters,
                         TurnBackslashes, MergeSlashes});
}

}  // namespace weft::http::internal
