#include "weft/tools/bench/experiment.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

namespace weft::bench {
namespace {

double Quantile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  const double at = fraction * static_cast<double>(values.size() - 1);
  return std::lerp(values[std::floor(at)], values[std::ceil(at)], at - std::floor(at));
}

}  // namespace

std::vector<Row> Run(const Experiment& experiment, int rounds,
                     absl::FunctionRef<void(int)> progress) {
  std::vector<Contender> all = experiment.rivals;
  all.push_back(experiment.peer);
  std::vector<std::vector<Sample>> samples(all.size());
  for (int round = 0; round < rounds; ++round) {
    progress(round + 1);
    // Each round starts with another, so that none always has the same place.
    for (size_t step = 0; step < all.size(); ++step) {
      const size_t index = (round + step) % all.size();
      samples[index].push_back(all[index].measure());
    }
  }

  std::vector<Row> rows;
  for (const Figure& figure : experiment.figures) {
    for (size_t index = 0; index < experiment.rivals.size(); ++index) {
      std::vector<double> own;
      std::vector<double> peer;
      std::vector<double> ratios;
      for (int round = 0; round < rounds; ++round) {
        own.push_back(samples[index][round].*figure.field);
        peer.push_back(samples.back()[round].*figure.field);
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
