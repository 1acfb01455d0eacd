#include "suites/scan.hpp"

#include <fmt/core.h>

#include <set>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "suites/census.hpp"
#include "suites/detector/detector.hpp"

namespace quantgate {
namespace {

constexpr size_t most_transcripts = 200'000;

Json observe(const std::string& path, const Transcript& transcript) {
  const Symptom symptom = classify(transcript.reply);
  return Json::Object{{"file", path},
                      {"label", transcript.label},
                      {"bytes", transcript.reply.text_bytes()},
                      {"problem", transcript.problem},
                      {"symptom", name_of(symptom.kind)},
                      {"start", symptom.start},
                      {"unit", excerpt(symptom.unit, 500)},
                      {"repeats", symptom.repeats},
                      {"part", symptom.part}};
}

Judgement judge(const Json& found) {
  const Symptom symptom{parse_ending(found.at("symptom").text()),
                        static_cast<size_t>(found.at("start").integer()), found.at("unit").text(),
                        static_cast<size_t>(found.at("repeats").integer()),
                        found.at("part").text()};
  Judgement judgement{
      .verdict = Verdict::pass,
      .summary = fmt::format("no loop or garbage in {} bytes", found.at("bytes").integer()),
      .evidence = {{"file", found.at("file")}},
      .reach = "Scan: the form of the text, and not whether it is right."};
  const bool shown_by_the_text = symptom.kind >= Ending::repeated_tool_call;
  if (found.at("problem").is_text() && !shown_by_the_text) {
    judgement.verdict = Verdict::error;
    judgement.summary = fmt::format("the stream is not whole: {}; capture it again",
                                    excerpt(found.at("problem").text(), 200));
  } else if (is_breakdown(symptom.kind)) {
    judgement.verdict = Verdict::fail;
    judgement.summary = symptom.describe();
    judgement.evidence.insert({{"symptom", found.at("symptom")},
                               {"unit", symptom.unit},
                               {"start", symptom.start},
                               {"repeats", symptom.repeats}});
  } else if (symptom.kind == Ending::budget_spent) {
    judgement.verdict = Verdict::inconclusive;
    judgement.summary =
        "budget spent with no answer, and no loop; only a larger budget tells verbose from endless";
  }
  if (const std::string label = found.at("label").text(); !label.empty()) {
    judgement.evidence["label"] = label;
    judgement.summary = fmt::format("[{}] {}", printable(label), judgement.summary);
  }
  return judgement;
}

}  // namespace

std::vector<std::string> scan_files(const std::vector<std::string>& paths,
                                    const TranscriptOptions& options, Observations& observations) {
  std::vector<std::string> ids;
  std::set<std::string> read;
  for (const std::string& path : paths) {
    if (!read.insert(path).second) {
      continue;
    }
    read_transcripts(path, options, [&](const Transcript& transcript) {
      std::string id = to_valid_utf8(path);
      id += transcript.number > 0 ? fmt::format("#{}", transcript.number) : "";
      id += transcript.choice > 0 ? fmt::format("#choice-{}", transcript.choice) : "";
      while (observations.contains(id)) {
        id += "'";  // a file may be named like another's row
      }
      if (ids.size() == most_transcripts) {
        throw UsageError(fmt::format("there are more than {} transcripts; scan them in parts",
                                     most_transcripts));
      }
      observations.by_key[id] = observe(path, transcript);
      ids.push_back(id);
    });
  }
  return ids;
}

Check scan_check(const std::string& id) {
  return {.id = id, .judge = [id](const Observations& all) { return judge(all.at(id)); }};
}

}  // namespace quantgate
