#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/input_file.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

constexpr size_t max_record_bytes = size_t{8} << 30;
constexpr size_t head_bytes = size_t{1} << 20;

// The fields of a record that grow with the run.
constexpr std::array<std::string_view, 6> long_fields = {
    "arguments", "checks", "expected_failures", "made_from", "observations", "options"};

struct Opening {
  std::map<std::string_view, std::string_view> members;  // each as far as the text goes
  bool is_closed = false;
};

// Of the object that `text` opens with.
Opening opening_of(std::string_view text) {
  Opening opening;
  std::string_view key;
  size_t start = 0;  // of the member
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && !opening.is_closed; ++i) {
    const char c = text[i];
    if (c == '"' || in_string) {
      in_string = in_string != (c == '"');
      i += c == '\\' ? 1 : 0;
    } else if (c == '{' || c == '[') {
      start = ++depth == 1 ? i + 1 : start;
    } else if (depth == 1 && c == ':') {
      key = trim(text.substr(start, i - start));
      key = key.size() < 2 ? key : key.substr(1, key.size() - 2);
      start = i + 1;
      opening.members[key] = text.substr(start);
    } else if (depth == 1 && (c == ',' || c == '}')) {
      opening.members[key] = text.substr(start, i - start);
      start = i + 1;
      opening.is_closed = c == '}';
    } else if (c == '}' || c == ']') {
      --depth;
    }
  }
  return opening;
}

// Another tool may have put the fields in any order. Where the schema has not come yet, one of a
// record's long fields must be what keeps it away.
bool may_begin_a_record(std::string_view head) {
  const std::string_view text = trim(without_bom(head));
  if (!text.starts_with('{')) {
    return false;
  }
  const auto [members, is_closed] = opening_of(text);
  if (const auto schema = members.find("schema"); schema != members.end()) {
    return trim(schema->second).starts_with("\"quantgate.run");
  }
  const auto longest = std::ranges::max_element(
      members, {}, [](const auto& member) { return member.second.size(); });
  return !is_closed && longest != members.end() &&
         std::ranges::count(long_fields, longest->first) > 0 &&
         text.find('\0') == std::string_view::npos;
}

}  // namespace

std::string read_record_file(const std::string& path) {
  InputFile file(path);
  // The parser says better what is wrong with a small file.
  if (const std::string_view head = file.peek(head_bytes);
      head.size() == head_bytes && !may_begin_a_record(head)) {
    throw UsageError(fmt::format(
        "cannot open {} as a run record: it does not begin like one; check that --out wrote it",
        path));
  }
  std::error_code missing;
  return file.take_rest(std::filesystem::is_regular_file(path, missing) ? max_record_bytes
                                                                        : max_file_bytes);
}

}  // namespace quantgate
