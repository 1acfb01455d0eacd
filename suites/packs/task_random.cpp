#include "suites/packs/task_random.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr std::string_view first_names =
    "Alice Amir Anna Ben Bruno Carla Chen Clara Daniel Diego Elena Emma Farah Felix Grace Gustav "
    "Hana Hugo Ines Ivan Jack Julia Karim Kate Lena Liam Maria Mateo Nadia Noah Olga Omar Paul "
    "Priya Quinn Ravi Rosa Sam Sofia Tara Tom Uma Victor Wendy Xavier Yara Yusuf Zoe";
constexpr std::string_view last_names =
    "Abara Bergman Castillo Dubois Eriksen Fontaine Gallo Haddad Ibarra Jansen Kowalski Lindqvist "
    "Moreau Nakamura Okafor Petrov Quiroga Rahman Silva Tanaka Ueda Varga Whitlock Yilmaz";
constexpr std::string_view things =
    "anchor apple badge banana barrel basket bell blanket bolt book bottle bucket button cable "
    "camera candle carrot chair clock coin cup desk drum eagle engine fan flag fork gate glove "
    "guitar hammer hat helmet hook island jacket jar kettle kite ladder lamp lemon magnet map "
    "mirror nail needle olive onion orange pencil pillow plate quilt radio ribbon rope saddle "
    "shirt spoon stamp table ticket towel tulip umbrella valve violin wagon wheel zipper";
constexpr std::string_view places =
    "Athens Austin Berlin Bogota Boston Cairo Chicago Dakar Delhi Denver Dublin Geneva Hanoi "
    "Helsinki Jakarta Kyoto Lagos Lima Lisbon London Madrid Manila Nairobi Oslo Paris Perth "
    "Prague Quito Rome Seoul Toronto Vienna";

std::chrono::sys_days as_date(int64_t day) {
  return std::chrono::sys_days(std::chrono::days(day));
}

}  // namespace

std::string_view name_of(Tier tier) {
  if (tier == Tier::easy) {
    return "easy";
  }
  return tier == Tier::medium ? "medium" : "hard";
}

int64_t TaskRandom::by_tier(int64_t if_easy, int64_t if_medium, int64_t if_hard) const {
  if (easy()) {
    return if_easy;
  }
  return hard() ? if_hard : if_medium;
}

int64_t TaskRandom::between(int64_t least, int64_t most) {
  return least + static_cast<int64_t>(random_.below(most - least + 1));
}

Numbers TaskRandom::numbers(int64_t count, int64_t least, int64_t most) {
  Numbers all(count);
  std::ranges::generate(all, [&] { return between(least, most); });
  return all;
}

Numbers TaskRandom::distinct(int64_t count, int64_t least, int64_t most) {
  Numbers all;
  while (std::ssize(all) < std::min(count, most - least + 1)) {
    if (const int64_t drawn = between(least, most); std::ranges::count(all, drawn) == 0) {
      all.push_back(drawn);
    }
  }
  return all;
}

std::string TaskRandom::one_of(std::string_view choices) {
  return pick(split(choices, '|'));
}

Words TaskRandom::some(int64_t count, const Words& all) {
  Words chosen;
  for (const int64_t index : distinct(count, 0, std::ssize(all) - 1)) {
    chosen.push_back(all[index]);
  }
  return chosen;
}

Words TaskRandom::names(int64_t count) {
  static const Words all = split(first_names, ' ');
  return some(count, all);
}

Words TaskRandom::nouns(int64_t count) {
  static const Words all = split(things, ' ');
  return some(count, all);
}

Words TaskRandom::cities(int64_t count) {
  static const Words all = split(places, ' ');
  return some(count, all);
}

std::string TaskRandom::full_name() {
  static const Words all = split(last_names, ' ');
  return fill("%1 %2", {name(), pick(all)});
}

std::string TaskRandom::company() {
  return fill("%1%2 %3", {one_of("North|Blue|Iron|Clear|Stone|Bright|Oak|Silver"),
                          one_of("field|gate|brook|ridge|water|haven"),
                          one_of("Logistics|Labs|Foods|Systems|Textiles|Energy")});
}

std::string TaskRandom::sentence() {
  return fill("%1 %2 the %3 %4 %5 %6.",
              {name(), one_of("ordered|repaired|checked|returned|shipped|counted|painted|tested"),
               one_of("new|old|spare|damaged|heavy|second|missing|small"), noun(),
               one_of("in|from|for|near"), city()});
}

Words TaskRandom::codes(int64_t count, std::string_view prefix) {
  Words all;
  for (const int64_t number : distinct(count, 10'000, 99'999)) {
    all.push_back(fmt::format("{}-{}", prefix, number));
  }
  return all;
}

std::string TaskRandom::hex(int64_t digits) {
  std::string text;
  for (const int64_t digit : numbers(digits, 0, 15)) {
    text += "0123456789abcdef"[digit];
  }
  return text;
}

std::string fill(std::string_view text, std::initializer_list<Json> values) {
  std::string filled;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto place = static_cast<size_t>(i + 1 < text.size() ? text[i + 1] - '1' : -1);
    if (text[i] == '%' && place < values.size()) {
      const Json& value = std::data(values)[place];
      filled += value.is_text() ? value.text() : value.dump();
      ++i;
    } else {
      filled += text[i];
    }
  }
  return filled;
}

std::string as_lines(const Words& lines) {
  return lines.empty() ? "" : join(lines, "\n") + '\n';
}

std::string money(int64_t cents) {
  return fmt::format("{}.{:02}", cents / 100, cents % 100);
}

Json dollars(int64_t cents) {
  return static_cast<double>(cents) / 100;
}

std::string clock_time(int64_t minutes) {
  return fmt::format("{:02}:{:02}", minutes / 60, minutes % 60);
}

std::string iso_date(int64_t day) {
  const std::chrono::year_month_day date(as_date(day));
  return fmt::format("{}-{:02}-{:02}", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
}

std::string long_date(int64_t day) {
  static const Words months = split(
      "January February March April May June July August September October November December", ' ');
  const std::chrono::year_month_day date(as_date(day));
  return fmt::format("{} {} {}", static_cast<unsigned>(date.day()),
                     months[static_cast<unsigned>(date.month()) - 1],
                     static_cast<int>(date.year()));
}

std::string weekday(int64_t day) {
  static const Words days = split("Sunday Monday Tuesday Wednesday Thursday Friday Saturday", ' ');
  return days[std::chrono::weekday(as_date(day)).c_encoding()];
}

std::string upper_case(std::string text) {
  for (char& c : text) {
    c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  }
  return text;
}

}  // namespace quantgate
