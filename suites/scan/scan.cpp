#include "suites/scan/scan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "core/errors.hpp"
#include "core/findings.hpp"
#include "core/text.hpp"
#include "suites/common/ending_counts.hpp"
#include "suites/detector/detector.hpp"

namespace quantgate {
namespace {

// Transcripts of one verdict that get a check each. A check takes about 12 KiB until it is written.
constexpr size_t most_failures_listed = 5000;
constexpr size_t most_others_listed = 1000;

constexpr std::array verdicts = {Verdict::pass, Verdict::inconclusive, Verdict::error,
                                 Verdict::fail};
constexpr const char* reach = "Scan: the form of the text, and not whether it is right.";

std::string with_a_fix(const std::string& problem, std::string_view fix) {
  return problem.find("; ") == std::string::npos ? fmt::format("{}; {}", problem, fix) : problem;
}

Json observe(const std::string& path, const Transcript& transcript) {
  const Symptom symptom = classify(transcript.reply);
  return Json::Object{
      {"file", path},
      {"label", transcript.label},
      {"bytes", transcript.reply.text_bytes()},
      {"problem", transcript.problem ? Json(excerpt(*transcript.problem, 400)) : Json()},
      {"has_reply", transcript.has_reply},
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
      .evidence = {.file = found.at("file").text()},
      .reach = reach};
  const bool shown_by_the_text = symptom.kind >= Ending::repeated_tool_call;
  if (found.at("problem").is_text() && !shown_by_the_text) {
    judgement.verdict = Verdict::error;
    judgement.summary = with_a_fix(
        fmt::format("{}: {}",
                    found["has_reply"] == Json(false) ? "no transcript" : "the reply is not whole",
                    found.at("problem").text()),
        "capture it again");
  } else if (is_breakdown(symptom.kind)) {
    judgement.verdict = Verdict::fail;
    judgement.summary = symptom.describe();
    judgement.evidence.symptom = found.at("symptom").text();
    judgement.evidence.unit = symptom.unit;
    judgement.evidence.start = symptom.start;
    judgement.evidence.details["repeats"] = symptom.repeats;
  } else if (symptom.kind == Ending::budget_spent) {
    judgement.verdict = Verdict::inconclusive;
    judgement.summary =
        "budget spent with no answer, and no loop; only a larger budget tells verbose from endless";
  }
  if (const std::string label = found.at("label").text(); !label.empty()) {
    judgement.evidence.details["label"] = label;
    judgement.summary = fmt::format("[{}] {}", printable(label), judgement.summary);
  }
  return judgement;
}

Judgement judge_counted(const Json& counted) {
  const Json first = counted.at("first");
  Judgement judgement = judge(first);
  const int64_t count = counted.at("count").integer();
  const std::string file = first.at("file").text();
  judgement.metrics["transcripts"] = static_cast<double>(count);
  judgement.summary = fmt::format("{} more with this verdict, of which the first is {}: {}", count,
                                  counted.at("first_id").text(), judgement.summary);
  judgement.reach = fmt::format(
      "Scan: {} more transcripts of {} passed, and are counted in one check.", count, file);
  std::vector<std::string> table;
  for (const auto& [symptom, times] : counted.at("symptoms").members()) {
    table.push_back(fmt::format("{:<29}{}", words_for(parse_ending(symptom)), times.integer()));
    add_cause(judgement, symptom);
  }
  if (!table.empty()) {
    judgement.evidence.table = table;
  }
  return judgement;
}

// A file's transcripts of one verdict that have no check of their own.
struct Counted {
  size_t count = 0;
  std::string first_id;
  Json first;
  std::map<std::string, size_t> symptoms;  // of failures
};

class Scanner {
 public:
  explicit Scanner(const ScanOptions& options)
      : options_(options), named_(options.expected.begin(), options.expected.end()) {
    named_.insert(options.only.begin(), options.only.end());
    std::ranges::copy_if(named_, std::back_inserter(unmatched_globs_), [](const std::string& glob) {
      return glob.find_first_of("*?[\\") != std::string::npos;
    });
  }

  void scan(const std::string& path) {
    std::map<Verdict, Counted> others;
    read_transcripts(path, options_.reading,
                     [&](const Transcript& transcript) { take(path, transcript, others); });
    for (const Verdict verdict : verdicts) {
      const std::string id = counted_id(path, verdict);
      const auto& [count, first_id, first, symptoms] = others[verdict];
      if (count == 1 && !named_.contains(id)) {
        list(first_id, first);
      } else if (count > 0) {
        scanned_.counted_ids.push_back(list(id, Json::Object{{"count", count},
                                                             {"first_id", first_id},
                                                             {"first", first},
                                                             {"symptoms", symptoms}}));
      } else if (named_.contains(id) && !is_chosen(id)) {
        scanned_.ids.push_back(id);
      }
    }
  }

  Scanned finish() {
    // The rerun of a bad row must end as its run did.
    if (!has_any_reply_ && (options_.only.empty() || scanned_.observations.by_key.empty())) {
      throw UsageError(first_problem_);
    }
    return std::move(scanned_);
  }

 private:
  static std::string counted_id(const std::string& path, Verdict verdict) {
    return fmt::format("{}#other-{}", to_valid_utf8(path), name_of(verdict));
  }

  bool is_chosen(const std::string& id) const {
    return options_.only.empty() ||
           std::ranges::any_of(options_.only,
                               [&](const std::string& glob) { return matches(glob, id); });
  }

  // Each id and glob that the user gave must find a check, wherever in the file that is.
  bool is_named(const std::string& id) {
    return std::erase_if(unmatched_globs_,
                         [&](const std::string& glob) { return matches(glob, id); }) > 0 ||
           named_.contains(id);
  }

  bool is_asked_for(const std::string& id) const {
    return std::ranges::count(options_.only, id) > 0;
  }

  void take(const std::string& path, const Transcript& transcript,
            std::map<Verdict, Counted>& others) {
    has_any_reply_ = has_any_reply_ || transcript.has_reply;
    if (!transcript.has_reply && first_problem_.empty()) {
      first_problem_ = fmt::format("{} holds no transcript: {}", path,
                                   with_a_fix(*transcript.problem, "check what wrote it"));
    }
    std::string id = to_valid_utf8(path);
    for (const std::string& suffix : {transcript.number, transcript.part}) {
      id += suffix.empty() ? "" : '#' + suffix;
    }
    id = unused(id);
    const bool named = is_named(id);
    const bool chosen = is_chosen(id);
    if (named && !chosen) {
      scanned_.ids.push_back(id);
      return;
    }
    if (!chosen && std::ranges::none_of(verdicts, [&](Verdict one) {
          return is_asked_for(counted_id(path, one));
        })) {
      return;
    }
    const Json found = observe(path, transcript);
    const Verdict verdict = judge(found).verdict;
    const size_t most = verdict == Verdict::fail ? most_failures_listed : most_others_listed;
    if ((chosen && listed_[verdict]++ < most) || named) {
      list(id, found);
    } else if (chosen || is_asked_for(counted_id(path, verdict))) {
      Counted& counted = others[verdict];
      if (counted.count++ == 0) {
        counted.first_id = id;
        counted.first = found;
      }
      if (verdict == Verdict::fail) {
        ++counted.symptoms[found.at("symptom").text()];
      }
    }
  }

  std::string unused(std::string id) const {
    while (scanned_.observations.contains(id)) {
      id += "'";  // a file may be named like another's row
    }
    return id;
  }

  std::string list(const std::string& wanted_id, const Json& observation) {
    const std::string& id = scanned_.ids.emplace_back(unused(wanted_id));
    scanned_.observations.by_key[id] = observation;
    return id;
  }

  const ScanOptions& options_;
  std::set<std::string> named_;
  std::vector<std::string> unmatched_globs_;
  std::map<Verdict, size_t> listed_;
  Scanned scanned_;
  bool has_any_reply_ = false;
  std::string first_problem_;
};

}  // namespace

Scanned scan_files(const std::vector<std::string>& paths, const ScanOptions& options) {
  Scanner scanner(options);
  std::set<std::string> read;
  for (const std::string& path : paths) {
    if (read.insert(path).second) {
      scanner.scan(path);
    }
  }
  return scanner.finish();
}

Check scan_check(const std::string& id) {
  return {.id = id, .revision = 2, .judge = [id](const Observations& all) {
            const Json& found = all.at(id);
            return found["count"].is_null() ? judge(found) : judge_counted(found);
          }};
}

}  // namespace quantgate
