#include "weft/tools/bench/report.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace weft::bench {
namespace {

std::string Amount(double value, const std::string& unit) {
  if (unit == "bytes") return absl::StrFormat("%.2f KiB", value / 1024);
  for (const char* name : {"ns", "us", "ms"}) {
    if (value < 999.5) return absl::StrFormat("%.3g %s", value, name);
    value /= 1000;
  }
  return absl::StrFormat("%.3g s", value);
}

}  // namespace

std::string Table(const std::vector<Row>& rows) {
  using Line = std::array<std::string, 6>;
  std::vector<Line> lines = {{"Row", "Measured", "Against", "Ratio", "Quartiles", "Target"}, {}};
  for (const Row& row : rows) {
    lines.push_back(
        {row.name, row.subject + " " + Amount(row.value, row.unit),
         row.peer + " " + Amount(row.peer_value, row.unit), absl::StrFormat("%.2f", row.ratio),
         absl::StrFormat("%.2f to %.2f", row.low, row.high),
         row.target == 0 ? ""
                         : absl::StrFormat("%g%s", row.target, row.missed() ? ", missed" : "")});
  }
  for (size_t column = 0; column < Line().size(); ++column) {
    size_t width = 0;
    for (const Line& line : lines) width = std::max(width, line[column].size());
    for (Line& line : lines) line[column].resize(width, &line == &lines[1] ? '-' : ' ');
  }
  std::string out;
  for (const Line& line : lines) out += "| " + absl::StrJoin(line, " | ") + " |\n";
  return out;
}

std::string Json(const std::vector<Row>& rows) {
  auto object = [](std::string* out, const Row& row) {
    absl::StrAppendFormat(out,
                          R"(  {"name": "%s", "ratio": %.4f, "low": %.4f, "high": %.4f, )"
                          R"("target": %g, "unit": "%s", "subject": "%s", "value": %.2f, )"
                          R"("peer": "%s", "peer_value": %.2f})",
                          row.name, row.ratio, row.low, row.high, row.target, row.unit, row.subject,
                          row.value, row.peer, row.peer_value);
  };
  return "[\n" + absl::StrJoin(rows, ",\n", object) + "\n]\n";
}

std::string Chart(const std::vector<Row>& rows) {
  constexpr int kLine = 26;
  auto x = [](double ratio) { return 260 + 80 * std::log2(std::clamp(ratio, 0.6, 48.0)); };
  const int bottom = 40 + kLine * static_cast<int>(rows.size());
  std::string out = absl::StrFormat(
      "<svg xmlns='http://www.w3.org/2000/svg' width='780' height='%d' font-family='sans-serif' "
      "font-size='13'>\n<rect width='100%%' height='100%%' fill='white'/>\n"
      "<text x='260' y='22'>The peer's cost over Weft's. Black marks are the targets.</text>\n",
      bottom + 30);
  for (int ratio = 1; ratio <= 32; ratio *= 2) {
    absl::StrAppendFormat(&out,
                          "<path d='M%.0f 34V%d' stroke='#ccc'/>"
                          "<text x='%.0f' y='%d' text-anchor='middle'>%dx</text>\n",
                          x(ratio), bottom, x(ratio), bottom + 18, ratio);
  }
  for (int y = 40; const Row& row : rows) {
    absl::StrAppendFormat(&out,
                          "<text x='195' y='%d' text-anchor='end'>%s, %s</text>"
                          "<path d='M%.0f %dH%.1f' stroke='%s' stroke-width='16'/>"
                          "<path d='M%.1f %dv22' stroke='black' stroke-width='2'/>"
                          "<text x='%.0f' y='%d'>%.2fx</text>\n",
                          y + 15, row.name, row.peer, x(1), y + 10, x(row.ratio),
                          row.missed() ? "#d9822b" : "#3b7dd8", x(row.target), y - 1,
                          x(std::max(row.ratio, row.target)) + 8, y + 15, row.ratio);
    y += kLine;
  }
  return out + "</svg>\n";
}

}  // namespace weft::bench
