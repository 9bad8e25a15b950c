#include "weft/tools/bench/experiment.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <utility>

#include "weft/tools/bench/server.h"

namespace weft::bench {
namespace {

double Quantile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  const double at = fraction * static_cast<double>(values.size() - 1);
  return std::lerp(values[std::floor(at)], values[std::ceil(at)], at - std::floor(at));
}

}  // namespace

double Percentile(std::vector<double> values, size_t percent) {
  Check(!values.empty(), "nothing was measured");
  return Quantile(std::move(values), static_cast<double>(percent) / 100);
}

std::vector<Row> Run(const Experiment& experiment, int rounds,
                     absl::FunctionRef<void(int)> progress) {
  const std::vector<Contender>& all = experiment.rivals;
  std::vector<std::vector<std::array<Sample, 2>>> pairs(all.size());  // The peer's comes first.
  for (int round = 0; round < std::min(rounds, experiment.max_rounds); ++round) {
    progress(round + 1);
    for (size_t index = 0; index < all.size(); ++index) {
      std::array<Measure, 2> sides;
      // They swap places, so that neither always goes first.
      for (const int side : {round % 2, 1 - round % 2}) {
        sides[side] = (side == 0 ? experiment.peer : all[index]).start();
      }
      for (int turn = round; turn < round + experiment.turns; ++turn) {
        std::array<Sample, 2>& pair = pairs[index].emplace_back();
        for (const int side : {turn % 2, 1 - turn % 2}) pair[side] = sides[side]();
      }
    }
  }

  std::vector<Row> rows;
  for (const Figure& figure : experiment.figures) {
    for (size_t index = 0; index < experiment.rivals.size(); ++index) {
      std::vector<double> own;
      std::vector<double> peer;
      std::vector<double> ratios;
      for (const auto& [of_peer, of_rival] : pairs[index]) {
        own.push_back(of_rival.*figure.field);
        peer.push_back(of_peer.*figure.field);
        ratios.push_back(peer.back() / std::max(own.back(), 1e-3));
      }
      rows.push_back({.name = all[index].row + figure.suffix,
                      .unit = figure.field == &Sample::memory ? "bytes" : "ns",
                      .subject = all[index].name,
                      .peer = experiment.peer.name,
                      .value = Quantile(own, 0.5),
                      .peer_value = Quantile(peer, 0.5),
                      .ratio = Quantile(ratios, 0.5),
                      .low = Quantile(ratios, 0.25),
                      .high = Quantile(ratios, 0.75),
                      .target = all[index].is_weft ? figure.target : 0});
    }
  }
  return rows;
}

}  // namespace weft::bench
