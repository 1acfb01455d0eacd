#include "suites/packs/benchlocal/pack_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "suites/packs/benchlocal/grading.hpp"

namespace quantgate::benchlocal {
namespace {

constexpr size_t longest_name = 200;

// It is stored inside a record, which has the limit that a line has.
constexpr int deepest_line = Json::max_depth - 8;

void check_object(const Json& holder, const char* field) {
  if (!holder[field].is_null() && !holder[field].is_object()) {
    throw DataError(fmt::format("its \"{}\" is not an object", field));
  }
  const Json budget = holder[field]["max_tokens"];
  if (!budget.is_null() && (budget.if_integer() < 1 || budget.if_integer() > 1'000'000)) {
    throw DataError(fmt::format("its \"max_tokens\" is {}, and not from 1 to 1000000",
                                excerpt(budget.dump(), 40)));
  }
}

void check_messages(const Json& messages) {
  if (messages.items_or_none().empty()) {
    throw DataError("it has no list of \"messages\"");
  }
  for (const Json& message : messages.items()) {
    if (!message["role"].is_text() ||
        (message["content"].is_null() && message["tool_calls"].is_null())) {
      throw DataError(R"(a message lacks its "role" or its "content")");
    }
  }
}

FileScenario scenario_in(std::string_view line, const Json& parsed, const Json& header) {
  const std::string id = parsed["id"].text_or("");
  if (id.empty() || id.size() > longest_name) {
    throw DataError(fmt::format("it needs an \"id\": text of up to {} bytes", longest_name));
  }
  check_object(parsed, "sampling_overrides");
  check_object(parsed, "verifier");
  if (!parsed["tools"].is_null() && !parsed["tools"].is_array()) {
    throw DataError("its \"tools\" is not a list");
  }
  Json::Object fields = parsed.members();
  Json::Object verifier =
      fields["verifier"].is_null() ? Json::Object() : fields["verifier"].members();
  if (verifier["type"].text_or("").empty()) {
    verifier["type"] = header["verifier_module"];
  }
  fields["verifier"] = verifier;
  FileScenario scenario{fields};
  if (!scenario.needs_sandbox()) {
    check_messages(parsed["messages"]);
    check_verifier(scenario.fields);
  }
  for_each_json_member(line, [&](const std::string& key, std::string_view value) {
    scenario.tools_as_written = key == "tools" ? value : scenario.tools_as_written;
  });
  return scenario;
}

Json object_in(std::string_view line) {
  if (to_valid_utf8(line) != line) {
    throw DataError("it is not UTF-8");
  }
  Json parsed = Json::parse(line, deepest_line);
  if (!parsed.is_object()) {
    throw DataError("it is not a JSON object");
  }
  return parsed;
}

void take_header(PackFile& pack, const Json& header) {
  if (!pack.header.is_null() || !pack.scenarios.empty()) {
    throw DataError("it is a header, and only the first line may be one");
  }
  check_object(header, "sampling_defaults");
  check_object(header, "thinking_sampler");
  pack.header = header;
  pack.name = header["pack_id"].text_or(pack.name);
  check_pack_name(pack.name);
}

void add_warnings(PackFile& pack) {
  std::vector<Json> graded_here;
  for (const FileScenario& scenario : pack.scenarios) {
    if (!scenario.needs_sandbox()) {
      graded_here.push_back(scenario.fields);
    }
  }
  pack.warnings = junk_warnings(graded_here);
  if (const Json stated = pack.header["scenario_count"];
      stated.if_integer() && stated != Json(pack.scenarios.size())) {
    pack.warnings.push_back(fmt::format("its header counts {} scenarios, and the file has {}",
                                        stated.integer(), pack.scenarios.size()));
  }
}

}  // namespace

bool FileScenario::needs_sandbox() const {
  return fields["verifier"]["type"] == Json(sandbox_module);
}

bool PackFile::needs_sandbox() const {
  return std::ranges::any_of(scenarios, &FileScenario::needs_sandbox);
}

void check_pack_name(const std::string& name) {
  if (name.empty() || name.size() > longest_name || name.find('/') != std::string::npos ||
      printable(name) != name) {
    throw DataError(fmt::format("its \"pack_id\" must be one line of 1 to {} bytes, with no slash",
                                longest_name));
  }
}

std::vector<std::string> junk_warnings(const std::vector<Json>& scenarios) {
  std::vector<std::string> ids;
  for (const Json& scenario : scenarios) {
    if (accepts_junk(scenario)) {
      ids.push_back(scenario.at("id").text());
    }
  }
  if (ids.empty()) {
    return {};
  }
  return {
      fmt::format("junk passes the grader of {}, so a pass there shows nothing", join(ids, ", "))};
}

PackFile read_pack_file(const std::string& path) {
  const std::string text = read_text_file(path);
  PackFile pack{.name = printable(std::filesystem::path(path).stem().string())};
  std::map<std::string, size_t> lines_by_id;
  uint64_t digest = 0;
  size_t number = 0;
  for (const std::string_view whole_line : lines_of(text)) {
    ++number;
    const std::string_view line = trim(without_bom(whole_line));
    if (line.empty()) {
      continue;
    }
    try {
      const Json parsed = object_in(line);
      digest = Random(digest, parsed.dump()).next();
      if (parsed["__meta__"] == Json(true)) {
        take_header(pack, parsed);
        continue;
      }
      pack.scenarios.push_back(scenario_in(line, parsed, pack.header));
      if (const auto [first, is_new] = lines_by_id.emplace(pack.scenarios.back().id(), number);
          !is_new) {
        throw DataError(fmt::format("line {} has the id {} too", first->second, first->first));
      }
    } catch (const DataError& error) {
      throw UsageError(
          fmt::format("{}:{}: cannot use line {}: {}; mend it, keeping one JSON object a line",
                      path, number, number, error.what()));
    }
  }
  if (pack.scenarios.empty() && pack.header["requires_dataset_access"] != Json(true)) {
    throw UsageError(fmt::format("{} has no scenario; give one JSON object a line", path));
  }
  pack.revision = fmt::format("{} {:016x}", pack.header["version"].text_or("unversioned"), digest);
  add_warnings(pack);
  return pack;
}

}  // namespace quantgate::benchlocal
