#include <cstdlib>
#include <fstream>
#include <system_error>

#include "weft/tools/bench/catalog.h"
#include "weft/tools/bench/load.h"

namespace weft::bench {

Scratch::Scratch(const std::filesystem::path& parent)
    : path_(std::filesystem::absolute(parent) / "weft-compare-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), "cannot write in " + parent.string());
  }
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string Scratch::Write(const std::string& name, const std::string& contents) const {
  std::string path = path_ + "/" + name;
  Check((std::ofstream(path) << contents << std::flush).good(), "the disk is full");
  return path;
}

std::string Scratch::Fill(const std::string& name, size_t size) const {
  std::string path = path_ + "/" + name;
  if (std::filesystem::exists(path)) return path;
  std::ofstream file(path);
  for (size_t at = 0; at < size; at += Pattern().size()) file << Pattern().substr(0, size - at);
  Check(file.flush().good(), "the disk is full");
  return path;
}

}  // namespace weft::bench
