// Compares Weft with its peers. docs/performance.md describes the rows.

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/flags/usage_config.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "weft/net/tls/certificates.h"
#include "weft/tools/bench/catalog.h"
#include "weft/tools/bench/report.h"
#include "weft/tools/bench/server.h"

ABSL_FLAG(std::vector<std::string>, only, {"headline"},
          "Experiments to run, with commas between: \"headline\" for those with a target, "
          "\"load\" for idle crowds and overload, \"rpc\" for HTTP/2 and gRPC, \"fibers\" for "
          "those beside Go, \"features\" for each feature at two sizes, \"uneven\" for requests "
          "that differ in cost, \"storage\" for "
          "disks, \"further\" for the rest, \"all\", or names. A name may end in *.");
ABSL_FLAG(int, rounds, 20, "How often each contender is started anew, for a turn or two.");
ABSL_FLAG(double, seconds, 0.03, "How long a turn is, at least.");
ABSL_FLAG(bool, json, false, "Prints a JSON list instead of a table.");
ABSL_FLAG(std::string, chart, "", "Also draws the headline rows in this SVG file.");
ABSL_FLAG(std::string, directory, "/var/tmp", "Where to put the files that are read and served.");
ABSL_FLAG(std::string, go, "go", "The go program, 1.24 or later.");
ABSL_FLAG(std::string, nginx, WEFT_NGINX, "The nginx program.");

namespace weft::bench {
namespace {

volatile std::sig_atomic_t interrupted = 0;

std::vector<Experiment> Choose(const Catalog& catalog) {
  std::vector<Experiment> chosen;
  for (const std::string& word : absl::GetFlag(FLAGS_only)) {
    std::string known;
    bool found = false;
    for (const auto& [title, group] : {std::pair{"headline", &catalog.headline},
                                       {"further", &catalog.further},
                                       {"load", &catalog.load},
                                       {"rpc", &catalog.rpc},
                                       {"uneven", &catalog.uneven},
                                       {"storage", &catalog.storage},
                                       {"fibers", &catalog.fibers},
                                       {"features", &catalog.features}}) {
      for (const Experiment& experiment : *group) {
        const std::string& name = experiment.name;
        absl::StrAppend(&known, " ", name);
        if (word != "all" && word != title && word != name &&
            (word != "echo" || (name != "echo_256" && name != "echo_4000")) &&
            !(word.ends_with('*') && name.starts_with(word.substr(0, word.size() - 1)))) {
          continue;
        }
        found = true;
        if (std::ranges::count(chosen, name, &Experiment::name) == 0) chosen.push_back(experiment);
      }
    }
    if (!found)
      throw std::runtime_error(
          absl::StrCat("no experiment is called ", word, ". There are:", known));
  }
  return chosen;
}

// "echo" is the worst of Weft's CPU rows, over both back ends and both numbers of connections.
void SummariseEcho(std::vector<Row>& rows) {
  auto counts = [](const Row& row) {
    return row.name.starts_with("echo_") && row.target > 0 && !row.name.ends_with("_p99");
  };
  const auto first = std::ranges::find_if(rows, counts);
  if (first == rows.end()) return;
  Row worst = *first;
  for (const Row& row : rows) {
    if (counts(row) && row.ratio < worst.ratio) worst = row;
  }
  worst.name = "echo";
  rows.insert(first, worst);
}

// Returns whether every experiment ran.
bool Compare() {
  const int rounds = absl::GetFlag(FLAGS_rounds);
  const double seconds = absl::GetFlag(FLAGS_seconds);
  Check(rounds >= 1 && rounds <= 10'000, "--rounds is from 1 to 10000");
  Check(seconds >= 0.001 && seconds <= 60, "--seconds is from 0.001 to 60");
  std::ofstream chart;
  if (const std::string path = absl::GetFlag(FLAGS_chart); !path.empty()) {
    chart.open(path);
    Check(chart.good(), "the --chart file cannot be written");
  }
  const Scratch files(absl::GetFlag(FLAGS_directory));
  const tls::TestAuthority authority;
  const tls::Identity identity = authority.Issue("127.0.0.1");
  const Setup setup{files,
                    absl::GetFlag(FLAGS_nginx),
                    absl::GetFlag(FLAGS_go),
                    files.Write("identity.pem", identity.certificate_chain + identity.private_key),
                    files.Write("roots.pem", authority.root()),
                    seconds};
  Catalog catalog;
  AddInProcess(setup, catalog);
  AddServers(setup, catalog);
  AddIdleCrowds(setup, catalog);
  AddPressure(setup, catalog);
  AddRpc(setup, catalog);
  AddUneven(setup, catalog);
  AddStorage(setup, catalog);

  std::vector<Row> rows;
  bool complete = true;
  const bool live = isatty(STDERR_FILENO) != 0;
  const std::vector<Experiment> chosen = Choose(catalog);
  for (size_t i = 0; i < chosen.size() && interrupted == 0; ++i) {
    const std::string label = absl::StrFormat("[%d/%d] %s", i + 1, chosen.size(), chosen[i].name);
    if (!live) absl::FPrintF(stderr, "%s\n", label);
    auto progress = [&](int round) {
      Check(interrupted == 0, "interrupted");
      if (live) absl::FPrintF(stderr, "\r%s, round %d of %d\033[K", label, round, rounds);
    };
    try {
      std::ranges::copy(Run(chosen[i], rounds, progress), std::back_inserter(rows));
    } catch (const std::runtime_error& error) {
      absl::FPrintF(stderr, "%s%s failed: %s\n", live ? "\n" : "", chosen[i].name, error.what());
      complete = false;
    }
  }
  if (live) std::fputs("\r\033[K", stderr);
  SummariseEcho(rows);
  absl::PrintF("%s", absl::GetFlag(FLAGS_json) ? Json(rows) : Table(rows));
  std::erase_if(rows, [](const Row& row) {
    return row.target == 0 || row.unit != "ns" || row.name.starts_with("echo_") ||
           row.name.ends_with("_cpu");
  });
  chart << Chart(rows);
  return complete && interrupted == 0;
}

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("runs Weft and its peers in turn, and compares them.");
  absl::FlagsUsageConfig help;
  help.contains_help_flags = [](std::string_view file) { return absl::StrContains(file, "bench"); };
  absl::SetFlagsUsageConfig(help);
  const size_t arguments = absl::ParseCommandLine(argc, argv).size();
  if (rlimit files; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  std::signal(SIGPIPE, SIG_IGN);
  // The round is finished first, so that the files are removed.
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, [](int) { weft::bench::interrupted = 1; });
  }
  try {
    weft::bench::Check(arguments == 1, "it takes only flags; try --only=NAME or --help");
    if (const char* typed_in = std::getenv("BUILD_WORKING_DIRECTORY")) {  // Set by `bazel run`.
      std::filesystem::current_path(typed_in);
    }
    return weft::bench::Compare() ? 0 : 1;
  } catch (const std::exception& error) {
    absl::FPrintF(stderr, "compare: %s\n", error.what());
    return 1;
  }
}
