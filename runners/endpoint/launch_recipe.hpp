#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/json.hpp"
#include "core/settings.hpp"

namespace quantgate {

// What a server has told of itself.
struct ServerAccount {
  Settings settings;
  std::function<Json(const std::string& route)> page;                // null if it has none
  std::function<std::string(std::string_view part)> boot_line_with;  // empty if it has none
};

// A command, and the settings of the server that could not be put into it.
struct RebuiltCommand {
  std::vector<std::string> words;
  std::map<std::string, std::string> environment;
  std::vector<std::string> left_out;
};

// How a gate starts one engine. Flags and variables may hold {port} and {kv_dtype}.
struct LaunchRecipe {
  using Flags = std::vector<std::vector<std::string>>;  // each with its value, if it has one

  std::string program;  // a part of one of the first words of its command

  // For a server whose own command cannot be seen.
  RebuiltCommand (*rebuild)(const ServerAccount&);

  std::vector<std::string> replaced;  // short names of the flags below, which take a value
  Flags cache_flags;
  Flags reporting_flags;  // so that it tells what the checks read
  std::map<std::string, std::string> cache_variables;
  std::string address_variable;  // in place of --host and --port

  std::string wide_cache;
  std::string eight_bit_cache;
  bool takes_model_dtype = true;  // for its cache, in place of `auto`
  bool logs_its_cache = true;
};

// For `rebuild`.
std::string model_of(const ServerAccount& server);
void add_settings(const ServerAccount& server, const std::map<std::string, std::string>& by_flag,
                  std::vector<std::string>& words);

// So that it answers to the same name.
void add_alias(const ServerAccount& server, const char* flag, std::vector<std::string>& words);

// As argparse reads it back. `has_negations`: a switch that is off is written --no-NAME.
void add_argument(const std::string& name, const Json& value, bool has_negations,
                  std::vector<std::string>& words);

}  // namespace quantgate
