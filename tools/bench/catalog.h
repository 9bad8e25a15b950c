// Every experiment that `compare` can run.

#ifndef WEFT_TOOLS_BENCH_CATALOG_H_
#define WEFT_TOOLS_BENCH_CATALOG_H_

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "weft/tools/bench/experiment.h"

namespace weft::bench {

inline constexpr size_t kKiB = 1024;

// A new directory, which is removed on destruction.
class Scratch {
 public:
  explicit Scratch(const std::filesystem::path& parent);
  Scratch(const Scratch&) = delete;
  ~Scratch();

  const std::string& path() const { return path_; }
  // Replaces the file, and returns its path.
  std::string Write(const std::string& name, const std::string& contents) const;
  // Fills the file with the load's pattern, unless it exists, and returns its path.
  std::string Fill(const std::string& name, size_t size) const;

 private:
  std::string path_;
};

struct Setup {
  const Scratch& files;
  std::string nginx;
  std::string go;
  std::string identity;  // A file with a certificate and its key.
  std::string roots;     // One with what vouches for that.
  double seconds;        // For each contender in each turn.
};

struct Catalog {
  std::vector<Experiment> headline;  // These have the targets.
  std::vector<Experiment> further;
  std::vector<Experiment> load;    // Idle crowds, overload and fairness. Their turns take seconds.
  std::vector<Experiment> rpc;     // HTTP/2 and gRPC.
  std::vector<Experiment> uneven;  // Requests that differ in cost, beside Go.
  std::vector<Experiment> storage;
  std::vector<Experiment> fibers;    // Beside Go, and between two loops.
  std::vector<Experiment> features;  // Each of the rest, small and large, beside Go.
};

// `setup` outlives the experiments.
void AddInProcess(const Setup& setup, Catalog& catalog);
void AddServers(const Setup& setup, Catalog& catalog);
void AddIdleCrowds(const Setup& setup, Catalog& catalog);
void AddRpc(const Setup& setup, Catalog& catalog);
void AddUneven(const Setup& setup, Catalog& catalog);
void AddStorage(const Setup& setup, Catalog& catalog);
void AddPressure(const Setup& setup, Catalog& catalog);

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_CATALOG_H_
