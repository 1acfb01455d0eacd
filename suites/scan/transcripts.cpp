#include "suites/scan/transcripts.hpp"

#include <fmt/core.h>

#include <utility>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/input_file.hpp"
#include "core/text.hpp"
#include "runners/endpoint/failure.hpp"
#include "suites/scan/framing.hpp"
#include "suites/scan/guess.hpp"
#include "suites/scan/json_splitter.hpp"
#include "suites/scan/replies.hpp"
#include "suites/scan/streams.hpp"

namespace quantgate {
namespace {

using capture::FramedLine;
using capture::JsonRow;

constexpr size_t head_bytes = size_t{256} << 10;
constexpr size_t piece_bytes = size_t{1} << 20;
constexpr size_t most_error_bytes = 4096;

// Leaves out the number where a file turns out to hold only one.
class Numbering {
 public:
  explicit Numbering(TakeTranscript take) : take_(std::move(take)) {}

  void add(Transcript transcript) {
    if (!first_.empty() && first_.front().number != transcript.number) {
      keep_numbers();
    }
    if (keeps_numbers_) {
      take_(std::move(transcript));
    } else {
      first_.push_back(std::move(transcript));
    }
  }

  void keep_numbers() {
    keeps_numbers_ = true;
    for (Transcript& held : std::exchange(first_, {})) {
      take_(std::move(held));
    }
  }

  void finish() {
    for (Transcript& held : first_) {
      held.number = "";
    }
    keep_numbers();
  }

 private:
  TakeTranscript take_;
  std::vector<Transcript> first_;
  bool keeps_numbers_ = false;
};

// Reads every format but plain text. Each line ends up in a transcript or in a problem, unless it
// is known to hold no words of a model's.
class Reader {
 public:
  Reader(const TranscriptOptions& options, const std::string& format, const TakeTranscript& take)
      : field_(options.field),
        is_framed_(format == "sse"),
        numbering_(take),
        streams_([this] { return new_number(); },
                 [this](Transcript one) { numbering_.add(std::move(one)); }),
        // A path that begins with an index is one into rows that are arrays.
        splitter_(
            options.format != "jsonl" && !parse_number(split(field_.value_or(""), '.').front()),
            [this](const JsonRow& row) { take_row(row); }) {
    if (format == "jsonl") {
      numbering_.keep_numbers();
    }
  }

  void read(InputFile& file) {
    if (is_framed_) {
      read_framed(file);
    } else {
      read_bare(file);
    }
    end_response();
    numbering_.finish();
  }

 private:
  void read_bare(InputFile& file) {
    bool starts_line = true;
    bool is_stray = false;
    for (std::string_view piece; !(piece = file.take_line(piece_bytes)).empty();
         starts_line = piece.ends_with('\n')) {
      line_ += starts_line ? 1 : 0;
      is_stray = is_stray && !starts_line;
      if (starts_line && trim(piece) == "[DONE]") {
        mark_done();
      } else if (!is_stray) {
        const std::string_view rest =
            splitter_.feed(starts_line ? without_bom(piece) : piece, line_);
        is_stray = !rest.empty();
        take_stray(rest);
      }
    }
  }

  void read_framed(InputFile& file) {
    for (std::string_view saved; !(saved = file.take_line(max_file_bytes)).empty();) {
      ++line_;
      for (const std::string& line : framing_.mend(saved)) {
        take_framed(line);
      }
    }
    take_framed(framing_.rest());
  }

  // A body has no line end, so the next response may begin on its last line.
  void take_framed(std::string line) {
    for (size_t left = 8; !line.empty(); --left) {
      const FramedLine framed = framing_.read(line);
      std::string rest = take_payload(framed);
      if (left == 0 || (framed.kind == FramedLine::Kind::body && trim(rest) == trim(line))) {
        return take_stray(rest);
      }
      line = trim(rest);
    }
  }

  // Returns what is left of the line.
  std::string take_payload(const FramedLine& line) {
    using enum FramedLine::Kind;
    if (line.kind == framing) {
      return "";
    }
    if (line.kind == status) {
      take_status(line.text);
      return "";
    }
    if (line.kind == body && refusal_) {
      const size_t next = std::min(line.text.find("HTTP/", 1), line.text.size());
      refusal_->body += refusal_->body.size() < most_error_bytes ? line.text.substr(0, next) : "";
      return std::string(line.text.substr(next));
    }
    end_refusal();
    if (line.kind == done) {
      mark_done();
      return std::string(line.text);
    }
    is_event_ = line.kind == event;
    return std::string(splitter_.feed(std::string(line.text) + '\n', line_));
  }

  void take_status(std::string_view status) {
    // `curl -v -i` shows it twice.
    if (refusal_ && refusal_->status == status && refusal_->body.empty()) {
      return;
    }
    end_response();
    if (status.starts_with('4') || status.starts_with('5')) {
      refusal_ = Refusal{std::string(status), "", line_};
    }
  }

  void end_refusal() {
    if (const std::optional<Refusal> refusal = std::exchange(refusal_, std::nullopt)) {
      const std::string_view body = trim(refusal->body);
      const std::string said = body.starts_with('<') ? "" : error_message_in(std::string(body));
      take_problem(
          {.problem = fmt::format("the server answered HTTP {}{}", excerpt(refusal->status, 40),
                                  said.empty() ? "" : ": " + excerpt(said, 120))},
          refusal->line);
    }
  }

  void mark_done() {
    splitter_.finish();
    streams_.mark_done();
  }

  void end_response() {
    splitter_.finish();
    streams_.close_all();
    end_refusal();
  }

  void take_stray(std::string_view text) {
    if (trim(text).empty() || (is_framed_ && capture::is_only_figures(text))) {
      return;
    }
    // An error page is one problem, however many lines it has.
    if (!is_framed_ || !std::exchange(was_stray_, true)) {
      move_to(line_, false);
      take_problem({.problem = "it is not JSON: " + excerpt(trim(text), 80)}, line_);
    }
  }

  void take_row(const JsonRow& row) {
    move_to(row.line, row.is_item);
    try {
      if (row.problem) {
        throw DataError(*row.problem);
      }
      if (!take_chunk(row)) {
        take_whole(row);
      }
      was_stray_ = false;
    } catch (const DataError& error) {
      take_problem({.problem = error.what()}, row.line);
    }
  }

  bool take_chunk(const JsonRow& row) {
    const std::optional<std::vector<capture::Delta>> deltas =
        capture::deltas_in(row.json, row.text);
    if (is_event_) {
      if (const std::optional<std::string> error = capture::error_in(row.json); error || !deltas) {
        throw DataError(error.value_or("it is no chunk of a known API: " + excerpt(row.text, 80)));
      }
    } else if (!deltas || !streams_.are_pieces(*deltas)) {
      return false;
    }
    for (const capture::Delta& delta : *deltas) {
      streams_.add(delta, is_event_);
    }
    return true;
  }

  void take_whole(const JsonRow& row) {
    std::vector<Transcript> transcripts = capture::transcripts_in(row.json, field_);
    if (transcripts.size() == 1 && !transcripts.front().has_reply) {
      return take_problem(std::move(transcripts.front()), row.line);
    }
    streams_.close_finished();
    const std::string number = transcripts.empty() ? "" : new_number();
    for (Transcript& transcript : transcripts) {
      transcript.number = number;
      numbering_.add(std::move(transcript));
    }
  }

  void take_problem(Transcript bad, size_t line) {
    bad.problem = fmt::format("line {}: {}", line, *bad.problem);
    if (!streams_.break_off(*bad.problem)) {
      streams_.close_finished();
      bad.number = new_number();
      bad.has_reply = false;
      numbering_.add(std::move(bad));
    }
  }

  // A file that opens with an array is numbered by its items, and any other by its lines.
  void move_to(size_t line, bool is_item) {
    if (rows_++ == 0 && is_item && !is_framed_) {
      counts_items_ = true;
      numbering_.keep_numbers();
    }
    rows_on_line_ = std::exchange(row_line_, line) == line ? rows_on_line_ + 1 : 1;
  }

  std::string new_number() {
    if (is_framed_ || counts_items_) {
      return std::to_string(is_framed_ ? ++responses_ : rows_);
    }
    return rows_on_line_ == 1 ? std::to_string(row_line_)
                              : fmt::format("{}.{}", row_line_, rows_on_line_);
  }

  struct Refusal {
    std::string status;
    std::string body;
    size_t line;
  };

  std::optional<std::string> field_;
  bool is_framed_;
  Numbering numbering_;
  capture::Streams streams_;
  capture::JsonSplitter splitter_;
  capture::Framing framing_;
  std::optional<Refusal> refusal_;  // a response of 4xx or 5xx, until its body ends
  bool is_event_ = false;
  bool was_stray_ = false;
  bool counts_items_ = false;
  size_t line_ = 0;
  size_t rows_ = 0;
  size_t row_line_ = 0;
  size_t rows_on_line_ = 0;
  size_t responses_ = 0;
};

}  // namespace

void read_transcripts(const std::string& path, const TranscriptOptions& options,
                      const TakeTranscript& take) {
  InputFile file(path);
  file.begin_text();
  bool gave_any = false;
  const TakeTranscript give = [&](Transcript transcript) {
    gave_any = true;
    take(std::move(transcript));
  };
  try {
    const std::string format =
        options.format ? *options.format
                       : capture::guess_format(path, file.peek(head_bytes), options.field);
    if (format != "text") {
      Reader(options, format, give).read(file);
    } else if (!file.peek(1).empty()) {
      give({.reply = {.content = file.take_rest(max_file_bytes)}});
    }
    if (!gave_any) {
      throw DataError("it is empty, or has no words of a model's");
    }
  } catch (const DataError& error) {
    take({.problem = error.what(), .has_reply = false});
  }
}

}  // namespace quantgate
