#include "suites/packs/material.hpp"

#include <array>

#include "core/text.hpp"

namespace quantgate {
namespace {

std::string service_log(TaskRandom& rng) {
  const std::string date = iso_date(rng.day());
  Words lines;
  for (int64_t minute = rng.between(0, 1300); lines.size() < 6; minute += rng.between(0, 9)) {
    lines.push_back(fill("%1 %2 %3 [%4-service] %5 request=%6 took=%7ms",
                         {date, clock_time(minute), rng.one_of("INFO|INFO|DEBUG|WARN|ERROR"),
                          rng.noun(), rng.one_of("cache miss|order saved|retrying|lease renewed"),
                          rng.hex(8), rng.between(2, 900)}));
  }
  return join(lines, "\n");
}

std::string api_response(TaskRandom& rng) {
  Json::Array items;
  for (const std::string& noun : rng.nouns(3)) {
    items.emplace_back(Json::Object{{"sku", rng.code("SKU")},
                                    {"name", noun},
                                    {"quantity", rng.between(1, 40)},
                                    {"price", dollars(rng.between(100, 9999))}});
  }
  return Json(Json::Object{
                  {"order", rng.code("ORD")},
                  {"customer", Json::Object{{"name", rng.full_name()}, {"city", rng.city()}}},
                  {"paid", rng.one_in(2)},
                  {"items", items}})
      .dump_indented();
}

std::string sales_table(TaskRandom& rng) {
  std::string text = "date,branch,product,units,revenue";
  for (const std::string& noun : rng.nouns(7)) {
    text += fill("\n%1,%2,%3,%4,%5", {iso_date(rng.day()), rng.city(), noun, rng.between(1, 300),
                                      money(rng.between(500, 90'000))});
  }
  return text;
}

std::string mail(TaskRandom& rng) {
  const Words people = rng.names(2);
  std::string text = fill("From: %1 (%2)\nDate: %3\nSubject: The %4 shipment\n\nHello %5,\n\n",
                          {people[0], rng.company(), long_date(rng.day()), rng.noun(), people[1]});
  for (int i = 0; i < 9; ++i) {
    text += rng.sentence() + " ";
  }
  return text + "Please confirm by " + weekday(rng.day()) + ".\n\nRegards,\n" + people[0];
}

std::string source_file(TaskRandom& rng) {
  return fill(R"(class %1Store:
    """Keeps the %2s of the %1 depot."""

    def __init__(self, client, page_size=%3):
        self.client = client
        self.page_size = page_size

    def fetch_%2s(self, cursor=None):
        reply = self.client.get("/v%4/%2s", params={"cursor": cursor}, timeout=%5)
        if reply.status == %6:
            raise LookupError("no %2s in %1")
        return [row for row in reply.json()["rows"] if row["%7_count"] > %4])",
              {rng.city(), rng.noun(), rng.between(10, 500), rng.between(1, 4), rng.between(5, 60),
               rng.one_of("404|410|204"), rng.noun()});
}

std::string other_facts(const BuiltInPack& pack, TaskRandom& rng) {
  TaskRandom own(Random(rng.random().next(), "other facts"), Tier::medium);
  return std::string(trim(rng.pick(pack.families).make(own).facts));
}

std::string first_lines(const std::string& text, int64_t tokens) {
  std::string kept;
  for (const std::string_view line : lines_of(text)) {
    if (tokens <= 0) {
      break;
    }
    kept.append(kept.empty() ? "" : "\n").append(line);
    tokens -= rough_tokens(line) + 1;
  }
  return kept;
}

// With a `pack`, a third of them are the facts of its tasks.
Words documents(const BuiltInPack* pack, int64_t tokens, TaskRandom& rng) {
  constexpr std::array makers = {service_log, api_response, mail, sales_table, source_file};
  constexpr int64_t frame_tokens = 20;
  Words all;
  for (auto turn = static_cast<size_t>(rng.between(0, 14)); tokens > frame_tokens; ++turn) {
    const std::string text = pack != nullptr && turn % 3 == 0
                                 ? other_facts(*pack, rng)
                                 : makers.at(turn % makers.size())(rng);
    all.push_back(first_lines(text, tokens - frame_tokens));
    tokens -= rough_tokens(all.back()) + frame_tokens;
  }
  return all;
}

}  // namespace

int64_t rough_tokens(std::string_view text) {
  constexpr int64_t letters_a_token = 7;
  int64_t tokens = 0;
  int64_t letters = 0;
  for (const char c : text) {
    const bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    const bool starts_token = is_letter ? letters % letters_a_token == 0 : c != ' ';
    tokens += starts_token ? 1 : 0;
    letters = is_letter ? letters + 1 : 0;
  }
  return tokens;
}

std::string archive_around(const std::string& text, int64_t material, TaskRandom& rng) {
  Words all = documents(nullptr, material - rough_tokens(text), rng);
  all.insert(all.begin() + rng.between(0, std::ssize(all) * 9 / 10), text);
  std::string archive;
  for (size_t i = 0; i < all.size(); ++i) {
    archive +=
        fill("<document number=\"%1\" state=\"filed\">\n%2\n</document>\n\n", {i + 1, all[i]});
  }
  return archive;
}

std::string prompt_for(const Task& task, const BuiltInPack& pack, int64_t material, Random random) {
  const std::string facts(trim(task.facts));
  if (material == 0) {
    return facts + "\n\n" + task.question;
  }
  TaskRandom rng(random, Tier::medium);
  Words all = documents(&pack, material, rng);
  const int64_t place = rng.between(0, std::ssize(all) * 9 / 10);
  all.insert(all.begin() + place, facts);
  const Words ids = rng.codes(std::ssize(all), "DOC");
  std::string prompt = "Here is an archive of documents. A task about one of them follows it.\n\n";
  for (size_t i = 0; i < all.size(); ++i) {
    prompt += fill("<document id=\"%1\">\n%2\n</document>\n\n", {ids[i], all[i]});
  }
  return prompt +
         fill("Use document %1 only, and ignore all the others. %2", {ids[place], task.question});
}

}  // namespace quantgate
