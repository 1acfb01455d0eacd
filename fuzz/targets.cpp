#include "fuzz/targets.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <stdexcept>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/safetensors.hpp"
#include "core/text.hpp"
#include "gate/matrix/gate_file.hpp"
#include "gate/regrade.hpp"
#include "reports/bug_report.hpp"
#include "reports/formats.hpp"
#include "reports/terminal.hpp"
#include "runners/endpoint/prometheus.hpp"
#include "runners/endpoint/reply_stream.hpp"
#include "runners/endpoint/server_log.hpp"
#include "runners/kernels/adapter/saved_cases.hpp"
#include "suites/detector/detector.hpp"
#include "suites/packs/benchlocal/pack_file.hpp"
#include "suites/packs/benchlocal/results.hpp"
#include "suites/scan/transcripts.hpp"

namespace quantgate::fuzz {
namespace {

void require(bool holds, const char* what) {
  if (!holds) {
    throw std::logic_error(what);
  }
}

// A path to the bytes, until the next call.
std::string as_file(const std::string& bytes) {
  static const std::string path = "/proc/self/fd/" + std::to_string(memfd_create("input", 0));
  File(path, O_WRONLY | O_TRUNC).write_durably(bytes);
  return path;
}

template <class Refusal, class Work>
void unless_refused(Work work) {
  try {
    work();
  } catch (const Refusal& refusal) {
    require(*refusal.what() != '\0', "a refusal gives its reason");
  }
}

void sse(const std::string& bytes) {
  const auto events_in_pieces_of = [&](size_t size) {
    std::vector<std::string> events;
    SseParser parser;
    for (size_t at = 0; at < bytes.size(); at += size) {
      parser.feed(std::string_view(bytes).substr(at, size),
                  [&](std::string& data) { events.push_back(data); });
    }
    return events;
  };
  unless_refused<DataError>([&] {
    require(events_in_pieces_of(bytes.size()) == events_in_pieces_of(3),
            "events do not depend on how the bytes arrive");
  });
  ReplyStream stream(64, {}, bytes.size() % 2 == 1 && bytes.starts_with('{'));
  stream.feed(bytes);
  stream.finish(bytes);
  const Reply reply = reply_from_json(to_json(stream.reply()));
  classify(reply).describe();
  reply.tokens_written();
  reply.tokens_thought();
}

void metrics(const std::string& bytes) {
  const Metrics page(bytes);
  page.sum("vllm:generation_tokens_total");
  page.by_label("vllm:spec_decode_num_accepted_tokens_per_pos_total", "position");
  for (const Dialect& dialect : all_dialects()) {
    Inquiry inquiry([&](const std::string& /*route*/, const Json& /*body*/) { return bytes; },
                    "model");
    if (dialect.recognises != nullptr && dialect.describe != nullptr) {
      dialect.recognises(inquiry);
      dialect.describe(inquiry);
    }
  }
}

// Compiling a dialect's patterns takes far longer than matching them, so each input meets one.
void logs(const std::string& bytes) {
  ServerLog log(as_file(" " + bytes));
  log.settings(all_dialects()[bytes.size() % all_dialects().size()].log);
  for (const std::string& line : log.tail()) {
    require(line == to_valid_utf8(line), "a log's lines are UTF-8");
  }
}

void packs(const std::string& bytes) {
  unless_refused<UsageError>([&] { benchlocal::read_pack_file(as_file(bytes)); });
}

void results(const std::string& bytes) {
  unless_refused<UsageError>([&] { benchlocal::import_results(as_file(bytes)); });
}

void safetensors(const std::string& bytes) {
  unless_refused<DataError>([&] {
    const std::string again = to_safetensors(from_safetensors(bytes));
    require(again == to_safetensors(from_safetensors(again)), "tensors survive being saved");
  });
  unless_refused<UsageError>([&] { load_case(as_file(bytes)); });
}

void render_all(const RunRecord& record) {
  for (const std::string& text : {render_terminal(record, false), render_junit(record),
                                  render_markdown(record), render_html(record)}) {
    require(text == to_valid_utf8(text) && text.find('\x1b') == std::string::npos &&
                text.find('\0') == std::string::npos,
            "a report is plain UTF-8");
  }
  if (const std::optional<Failure> failure = failure_to_report(record)) {
    issue_text(*failure);
  }
}

void records(const std::string& bytes) {
  unless_refused<UsageError>([&] {
    const RunRecord record = load_record(as_file(bytes));
    render_all(record);
    render_all(regrade(record));
  });
}

void transcripts(const std::string& bytes) {
  unless_refused<UsageError>([&] {
    for (const TranscriptOptions& options :
         {TranscriptOptions(), {"messages.-1.content", "jsonl"}, {std::nullopt, "sse"}}) {
      size_t given = 0;
      read_transcripts(as_file(bytes), options, [&](const Transcript& one) {
        require(one.has_reply || one.problem, "a row with no reply says why");
        classify(one.reply);
        ++given;
      });
      require(given > 0, "no file is passed over");
    }
  });
}

void gate_files(const std::string& bytes) {
  unless_refused<UsageError>([&] { read_gate_file(as_file(bytes)); });
}

}  // namespace

const std::map<std::string, Target>& targets() {
  static const std::map<std::string, Target> all = {
      {"sse", sse},         {"metrics", metrics},         {"logs", logs},
      {"packs", packs},     {"results", results},         {"safetensors", safetensors},
      {"records", records}, {"transcripts", transcripts}, {"gate-files", gate_files}};
  return all;
}

}  // namespace quantgate::fuzz
