#include "weft/tools/bench/commands.h"

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "weft/tools/bench/client_process.h"

namespace weft::bench {
namespace {

std::string WithPorts(const std::string& text, const Ports& ports) {
  return absl::StrReplaceAll(text,
                             {{":PORT", ":" + ports.own}, {":UPSTREAM", ":" + ports.upstream}});
}

}  // namespace

std::string Built(const std::string& path) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / path;
}

std::string GoPeer(const Setup& setup) {
  const std::string program = setup.files.path() + "/go_peer";
  if (!std::filesystem::exists(program)) {
    ClientProcess(
        {"env", "CGO_ENABLED=0", setup.go, "build", "-o", program, Built("compare_peer.go"),
         Built("compare_features.go"), Built("compare_uneven.go")},
        false)
        .ReadLine();
  }
  Check(std::filesystem::exists(program), "the Go peer could not be built: see --go");
  return program;
}

Command Tool(const std::string& path, const std::vector<std::string>& flags) {
  return [=](const Ports& ports) {
    std::vector<std::string> words = {Built(path), "--port=" + ports.own, "--threads=1"};
    for (const std::string& flag : flags) words.push_back(WithPorts(flag, ports));
    return words;
  };
}

// It keeps its user, but root must still name one.
Command Nginx(const Setup& setup, const std::string& configuration) {
  return [&setup, configuration](const Ports& ports) {
    const std::string file = setup.files.Write("nginx.conf", WithPorts(configuration, ports));
    return std::vector<std::string>{setup.nginx,
                                    "-e",
                                    "stderr",
                                    "-c",
                                    file,
                                    "-g",
                                    "daemon off; master_process off; user root root; pid '" +
                                        setup.files.path() + "/nginx.pid';"};
  };
}

Command NginxHttp(const Setup& setup, const std::string& listen, const std::string& settings,
                  const std::string& events) {
  std::string http = "access_log off; keepalive_requests 1000000000; ";
  for (const char* kind : {"client_body", "proxy", "fastcgi", "scgi", "uwsgi"}) {
    absl::StrAppend(&http, kind, "_temp_path '", setup.files.path(), "'; ");
  }
  return Nginx(setup,
               absl::StrCat(events, "http { ", http, "server { listen 127.0.0.1:PORT backlog=4096 ",
                            listen, "; ", settings, " } }"));
}

std::string NginxTls(const Setup& setup) {
  return absl::StrCat("ssl_certificate '", setup.identity, "'; ssl_certificate_key '",
                      setup.identity, "'; ssl_conf_command NumTickets 1; ");
}

}  // namespace weft::bench
