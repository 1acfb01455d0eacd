#include "gate/init/starter_file.hpp"

#include <fmt/core.h>

#include "core/dtypes.hpp"
#include "core/environment.hpp"
#include "core/text.hpp"
#include "gate/init/launch_line.hpp"
#include "runners/endpoint/dialect.hpp"

namespace quantgate {
namespace {

// JSON's strings are TOML's too.
std::string quoted(std::string_view text) {
  return Json(text).dump();
}

int bits_of_cache(const Settings& server) {
  const Dtype* dtype = find_dtype(value_of(server, "kv_dtype").value_or(""));
  return dtype != nullptr ? dtype->bits : 0;
}

// A quantized checkpoint may make `auto` a quantized cache.
std::string wide_cache(const LaunchRecipe& recipe, const Settings& server) {
  const bool is_auto_wide = value_of(server, "weight_format").value_or("none") == "none" ||
                            (describes(server, "kv_dtype", "auto") && bits_of_cache(server) >= 16);
  const bool can_name_one = recipe.wide_cache == "auto" && recipe.takes_model_dtype;
  return is_auto_wide || !can_name_one ? recipe.wide_cache
                                       : value_of(server, "model_dtype").value_or("bfloat16");
}

std::string candidate_cache(const LaunchRecipe& recipe, const Settings& server) {
  const int bits = bits_of_cache(server);
  const bool is_chosen = bits > 0 && bits < 16 && !describes(server, "kv_dtype", "auto");
  return is_chosen ? value_of(server, "kv_dtype").value_or("") : recipe.eight_bit_cache;
}

std::string server_table(const LaunchLine& line, bool tells_its_cache) {
  std::string text = fmt::format(
      "# The running server's command, from {}. The gate starts it once for each arm, on a\n"
      "# free port, so stop the running one if it holds the GPU.\n",
      line.origin);
  for (const std::string& missing : line.left_out) {
    text += fmt::format("# Left out: {}.\n", printable(excerpt(missing, 200)));
  }
  text += fmt::format("[server]\nlaunch = {}\n", quoted(line.command));
  text += line.teardown.empty() ? "" : fmt::format("teardown = {}\n", quoted(line.teardown));
  text += tells_its_cache ? "" : "declare = { kv_dtype = \"{kv_dtype}\" }   # it does not tell\n";
  text += "# boot_seconds = 900\n";
  text += line.environment.empty() ? "" : "\n[server.env]\n";
  for (const auto& [name, value] : line.environment) {
    text += fmt::format("{} = {}\n", quoted(name), quoted(value));
  }
  return text;
}

// With a reference, a baseline only adds speed and outcomes.
std::string baseline_table(const std::string& key, const std::string& value, bool is_needed) {
  return fmt::format("# What you trust{0}.\n{1}[baseline]\n{1}{2} = {3}\n",
                     is_needed ? "" : ", to compare speed and outcomes with", is_needed ? "" : "# ",
                     key, quoted(value));
}

std::string launched_arms(const LaunchRecipe& recipe, const Settings& server,
                          bool needs_a_baseline) {
  const std::string control = R"(
# Tells what a 4-bit cache may cost at most. It runs only for a candidate of under 8 bits.
[[control]]
kv_dtype = {}
if_needed = true
)";
  // q8_0 drifts too little to predict from.
  const bool has_a_control = needs_a_baseline && agrees("fp8", recipe.eight_bit_cache);
  return fmt::format(
      R"(
{}{}
# What you want to ship. `kv_dtype` goes into the command, and is checked on the server. `args`
# adds flags of its own.
[[candidate]]
kv_dtype = {}
)",
      baseline_table("kv_dtype", wide_cache(recipe, server), needs_a_baseline),
      has_a_control ? replace_all(control, "{}", quoted(recipe.eight_bit_cache)) : "",
      quoted(candidate_cache(recipe, server)));
}

std::string running_arms(const std::string& url, bool needs_a_baseline) {
  return fmt::format(
      R"(# An arm is a `url`, a saved `run`, or a `launch` command with {{port}} in it.
{}
# What you want to ship. Put in its URL, and declare what its server does not tell.
[[candidate]]
url = {}
# declare = {{ kv_dtype = "fp8" }}
)",
      baseline_table("url", url, needs_a_baseline),
      quoted(needs_a_baseline ? "http://localhost:8001/v1" : url));
}

std::string what_decides(const StarterReference& reference) {
  if (reference.model.empty()) {
    return R"(
# Drift can fail a candidate. To pass one with another cache, give the served checkpoint and a
# Python with transformers, or else a budget in nats a token.
# reference = "path/to/model"
# python = "path/to/python"
# max_kl = 0.02
# Leave `checks` out to pair the whole quick audit as well.
checks = ["drift/*", "termination/short-answers", "speed/single"]
# drift_tokens = 32768   # the longest context
# speed_margin = 0.25    # the most speed that may be lost
)";
  }
  return fmt::format(R"(
# Each arm is held to a plain forward pass of these weights, in a Python with transformers.
reference = {}
python = {}
# Leave `checks` out to run the whole quick audit as well.
checks = ["reference/*", "termination/short-answers"]
)",
                     quoted(reference.model),
                     quoted(reference.python.empty() ? default_python() : reference.python));
}

}  // namespace

std::string starter_file(const ServerAccount& account,
                         const std::vector<RunningServer>& on_its_port,
                         const std::vector<std::string>& flags, const StarterReference& reference) {
  const Settings& server = account.settings;
  std::string text = "# For `quantgate gate`. The server that this was written from has:\n";
  for (const auto& [name, setting] : server) {
    if (setting.known() && name != "boot_warnings") {
      text += fmt::format("#   {} = {}\n", printable(name), printable(excerpt(setting.value, 70)));
    }
  }
  text += what_decides(reference);
  text += flags.empty() ? "\n" : fmt::format("flags = {}\n\n", Json(flags).dump());
  if (const std::optional<LaunchRecipe>& recipe = dialect_of(server).launch) {
    const bool tells_its_cache = recipe->logs_its_cache || value_of(server, "kv_dtype") ||
                                 value_of(server, "kv_dtype_asked");
    text += server_table(launch_line(*recipe, on_its_port, account), tells_its_cache) +
            launched_arms(*recipe, server, reference.model.empty());
  } else {
    text += running_arms(value_of(server, "url").value_or(""), reference.model.empty());
  }
  return text + R"(
# A matrix has a candidate for each combination of its knobs' values.
# [matrix.sampler]
# greedy = {}
# warm = { sampler = { temperature = 0.6 } }
)";
}

}  // namespace quantgate
