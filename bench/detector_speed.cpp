// One side of bench/audit-speed: the detector on one core, on texts that it must read to the end or
// that might make it quadratic. It prints a JSON object a text, and saves the prose for its peer.
//
//   detector_speed PROSE_FILE

#include <fmt/core.h>

#include <chrono>
#include <cstdio>
#include <map>

#include "core/files.hpp"
#include "core/text.hpp"
#include "suites/common/filler.hpp"
#include "suites/detector/detector.hpp"

namespace quantgate {
namespace {

constexpr size_t small = size_t{1} << 20;
constexpr size_t large = size_t{32} << 20;

std::string prose(Random& random) {
  return fmt::format("{} It cost {} coins.\n", join(filler_sentences(60, random), " "),
                     random.below(100'000));
}

std::string chinese(Random& random) {
  std::string text;
  for (size_t i = 0; i < 20; ++i) {
    text += {'\xE5', static_cast<char>(0x80 + random.below(64)),
             static_cast<char>(0x80 + random.below(64))};
  }
  return text + "。";
}

std::string records(Random& random) {
  return fmt::format("{{\"id\": {}, \"status\": \"ready\", \"tags\": []}},\n", random.next() >> 30);
}

// Each falls one repeat short of a loop.
std::string near_loops(Random& random) {
  const std::string unit = join(filler_sentences(1 + random.below(400), random), " ") + " ";
  return unit + unit + unit;
}

std::string two_letters(Random& random) {
  return random.below(8) == 0 ? "b" : "a";
}

double seconds_for(const std::string& text) {
  const Reply reply{.content = text, .finish_reason = "length"};
  double best = 1e9;
  for (int run = 0; run < 5; ++run) {
    const auto start = std::chrono::steady_clock::now();
    classify(reply);
    best = std::min(
        best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

void measure(const std::string& prose_file) {
  for (const auto& [name, piece] :
       std::map<std::string, std::string (*)(Random&)>{{"prose", prose},
                                                       {"Chinese", chinese},
                                                       {"JSON", records},
                                                       {"near-loops", near_loops},
                                                       {"two letters", two_letters}}) {
    Random random(1, name);
    std::string text;
    while (text.size() < large) {
      text += piece(random);
    }
    if (name == "prose") {
      write_file_atomically(prose_file, text);
    }
    fmt::print("{}\n",
               Json(Json::Object{{"text", name},
                                 {"small_mb_s", small / seconds_for(text.substr(0, small)) / 1e6},
                                 {"large_mb_s", large / seconds_for(text) / 1e6}})
                   .dump());
  }
}

}  // namespace
}  // namespace quantgate

int main(int argc, char** argv) try {
  quantgate::measure(argc == 2 ? argv[1] : "prose.txt");
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
