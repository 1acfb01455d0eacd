// The server of bench/audit-speed. It prints its port, and then answers any chat request with as
// many tokens as it allows, a chunk each, taking its streams in turn. The request's "burst" is the
// number of chunks in a write.

#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <list>
#include <sstream>

#include "core/files.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "suites/common/filler.hpp"

namespace quantgate {
namespace {

std::string chunk(const std::string& data) {
  const std::string event = "data: " + data + "\n\n";
  return fmt::format("{:x}\r\n{}\r\n", event.size(), event);
}

// As vLLM writes them.
std::string delta(const std::string& word, const char* finish_reason) {
  return chunk(fmt::format(
      R"({{"id":"chatcmpl-9d2f41c07a5e4b1c","object":"chat.completion.chunk","created":1790000000,)"
      R"("model":"bench","choices":[{{"index":0,"delta":{{"content":" {}"}},"logprobs":null,)"
      R"("finish_reason":{},"token_ids":null}}]}})",
      word, finish_reason));
}

std::vector<std::string> all_chunks() {
  Random random(1, "stream");
  std::istringstream words(join(filler_sentences(20'000, random), " "));
  std::vector<std::string> chunks;
  for (std::string word; words >> word;) {
    chunks.push_back(delta(word, "null"));
  }
  return chunks;
}

struct Client {
  int socket;
  std::string request;
  std::string unsent;
  size_t tokens_left = 0;
  size_t burst = 1;

  void answer() {
    const size_t blank_line = request.find("\r\n\r\n");
    if (request.starts_with("GET") && blank_line != std::string::npos) {
      const std::string page = R"({"data":[{"id":"bench"}]})";
      unsent = fmt::format("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{}", page.size(), page);
      request.clear();
    } else if (request.ends_with('}')) {
      const Json body = Json::parse(request.substr(blank_line));
      tokens_left = body.at("max_tokens").integer();
      burst = body["burst"].if_integer().value_or(1);
      unsent =
          "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: "
          "chunked\r\n\r\n";
      request.clear();
    }
  }

  // False once it has hung up.
  bool step() {
    static const std::vector<std::string> chunks = all_chunks();
    if (unsent.empty() && tokens_left == 0) {
      std::array<char, 4096> bytes{};
      const ssize_t count = recv(socket, bytes.data(), bytes.size(), 0);
      request.append(bytes.data(), std::max<ssize_t>(count, 0));
      answer();
      return count != 0;
    }
    for (size_t more = unsent.empty() ? std::min(burst, tokens_left) : 0; more > 0; --more) {
      unsent += --tokens_left > 0 ? chunks[chunks.size() - 1 - tokens_left % chunks.size()]
                                  : delta("end", R"("stop")") + chunk("[DONE]") + "0\r\n\r\n";
    }
    const ssize_t count = send(socket, unsent.data(), unsent.size(), MSG_NOSIGNAL);
    unsent.erase(0, std::max<ssize_t>(count, 0));
    return count >= 0 || errno == EAGAIN;
  }
};

[[noreturn]] void serve() {
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  const int on = 1;
  check_system_call(listener >= 0 &&
                    setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
                    bind(listener, generic, size) == 0 && listen(listener, 1024) == 0 &&
                    getsockname(listener, generic, &size) == 0);
  fmt::print("{}\n", ntohs(address.sin_port));
  std::fflush(stdout);
  for (std::list<Client> clients;;) {
    pollfd waiting{listener, POLLIN, 0};
    while (poll(&waiting, 1, clients.empty() ? -1 : 0) > 0) {
      clients.push_back({accept4(listener, nullptr, nullptr, SOCK_NONBLOCK)});
    }
    clients.remove_if([](Client& client) { return !client.step() && close(client.socket) == 0; });
  }
}

}  // namespace
}  // namespace quantgate

int main() try { quantgate::serve(); } catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
