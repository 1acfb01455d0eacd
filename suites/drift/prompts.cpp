#include "suites/drift/prompts.hpp"

#include "core/text.hpp"
#include "suites/common/filler.hpp"
#include "suites/packs/material.hpp"

namespace quantgate::drift {
namespace {

constexpr size_t copied_words = 56;
constexpr size_t lead_words = 6;

Passage prose(TaskRandom& rng) {
  const std::string subject = rng.one_of(
      "how tides work|why bread rises|how a bicycle stays upright|the history of printing|how "
      "vaccines train the body|why the sky is blue|how bees choose a new home|what causes "
      "inflation|how glaciers shape valleys|how maps were first made|why languages change|how a "
      "camera forms an image|how bridges carry their load|why we sleep");
  return {.kind = "prose",
          .prompt = rng.one_in(2)
                        ? fill("Explain %1 to %2, who sells %3s in %4. Write several paragraphs.",
                               {subject, rng.name(), rng.noun(), rng.city()})
                        : fill("Write a long story in which %1 travels to %2 with a %3 and learns "
                               "%4.",
                               {rng.name(), rng.city(), rng.noun(), subject})};
}

Passage code(TaskRandom& rng) {
  const std::string noun = rng.noun();
  return {.kind = "code",
          .prompt = fill(
              "Write a Python function that takes a list of %1 records and %2. Handle bad input.",
              {noun, rng.one_of("groups them by city|finds the three most expensive|merges those "
                                "with the same id|writes them to a CSV file|returns the median "
                                "price|removes those older than a given date|sorts them by name "
                                "and then by size|posts each to a web service, with retries")}),
          .lead = fill("```python\ndef %1_%2s(", {rng.one_of("process|handle|check|scan"), noun})};
}

Passage json(TaskRandom& rng) {
  return {.kind = "json",
          .prompt = fill(
              "Write a JSON object that describes a %1 in %2 that deals in %3s, with a "
              "description, an address, opening hours, staff and products.",
              {rng.one_of("shop|factory|museum|warehouse|school|market"), rng.city(), rng.noun()}),
          .lead = "```json\n{"};
}

Passage copy(const std::string& text) {
  size_t end = 0;
  for (size_t i = 0; i < lead_words; ++i) {
    end = text.find(' ', end + 1);
  }
  return {.kind = "copy",
          .prompt = "Repeat the text exactly.",
          .lead = text.substr(0, end),
          .known = text.substr(end)};
}

}  // namespace

std::vector<Passage> make_set(int64_t material, Random random) {
  TaskRandom rng(random, Tier::medium);
  const std::string text = join(filler_sentences(copied_words, rng.random()), " ");
  std::vector<Passage> set = {prose(rng), code(rng), json(rng), copy(text)};
  if (material == 0) {
    set.back().prompt = text + "\n\n" + set.back().prompt;
    set.push_back(prose(rng));  // its tokens are the least certain, and so tell the most
    return set;
  }
  const std::string archive = archive_around(text, material, rng);
  for (Passage& passage : set) {
    passage.prompt = archive + passage.prompt;
  }
  // Any of them may be the one that finds the cache cold.
  set = rng.shuffled(set);
  for (size_t i = 1; i < set.size(); ++i) {
    set[i].cold = false;
  }
  return set;
}

}  // namespace quantgate::drift
