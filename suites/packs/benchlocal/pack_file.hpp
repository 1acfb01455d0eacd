#pragma once

#include <string>
#include <vector>

#include "core/json.hpp"

namespace quantgate::benchlocal {

struct FileScenario {
  Json fields;  // with the verifier's type filled in
  std::string tools_as_written;

  std::string id() const { return fields.at("id").text(); }
  bool needs_sandbox() const;
};

// A pack in benchlocal's format: JSON lines, a header and then the scenarios.
struct PackFile {
  std::string name;
  std::string revision;  // its version, and a digest of its content
  Json header;
  std::vector<FileScenario> scenarios;
  std::vector<std::string> warnings;
  std::string sandbox_url;

  bool needs_sandbox() const;
};

// Throws UsageError, with the file, the line and the cause.
PackFile read_pack_file(const std::string& path);

// Throws DataError unless it can be part of a check's id.
void check_pack_name(const std::string& name);

// One that names each scenario whose grader passes text that answers nothing, or none.
std::vector<std::string> junk_warnings(const std::vector<Json>& scenarios);

}  // namespace quantgate::benchlocal
