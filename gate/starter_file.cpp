#include "gate/starter_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/json.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

struct Recipe {
  std::string_view engine;
  std::string_view launch;       // with MODEL in it
  std::string_view cache_flags;  // with TYPE in it
  std::string_view wide;
  std::string_view narrow;
};

constexpr std::array<Recipe, 3> recipes = {{
    {"vllm", "vllm serve MODEL --port {port}", "--kv-cache-dtype TYPE", "bfloat16", "fp8"},
    {"sglang", "python3 -m sglang.launch_server --model-path MODEL --port {port} --enable-metrics",
     "--kv-cache-dtype TYPE", "bf16", "fp8_e4m3"},
    {"llama.cpp", "llama-server --model MODEL --port {port} --flash-attn on -lv 4",
     "--cache-type-k TYPE --cache-type-v TYPE", "f16", "q8_0"},
}};

// JSON's strings are TOML's too.
std::string quoted(std::string_view text) {
  return Json(printable(text)).dump();
}

std::string launched_arms(const Recipe& recipe, const std::string& model) {
  const auto arm = [&](std::string_view type) {
    return fmt::format("name = {0}\nargs = {1}\nexpect = {{ kv_dtype = {0} }}\n", quoted(type),
                       quoted(replace_all(recipe.cache_flags, "TYPE", type)));
  };
  return fmt::format(
      R"(# What all arms share. Put in your own command, and check the model's path. The gate picks the
# port and starts each server in turn, so stop the one that is running if it holds the GPU.
[server]
launch = {}
# env = {{ CUDA_VISIBLE_DEVICES = "0" }}
# teardown = "docker rm -f quantgate"
# boot_seconds = 900

# What you trust. `args` goes at the end of `launch`, and `expect` is checked on the server.
[baseline]
{}
# What you want to ship. A 4-bit cache also needs an FP8 one, as a [[control]].
[[candidate]]
{})",
      quoted(replace_all(recipe.launch, "MODEL", shell_quote(model))), arm(recipe.wide),
      arm(recipe.narrow));
}

std::string running_arms(const std::string& url) {
  return fmt::format(
      R"(# What you trust. An arm is a `url`, a saved `run`, or a `launch` command with {{port}} in it.
[baseline]
url = {}

# What you want to ship. Put in its URL, and declare what its server does not tell.
[[candidate]]
url = "http://localhost:8001/v1"
# declare = {{ kv_dtype = "fp8" }}
)",
      quoted(url));
}

}  // namespace

std::string starter_file(const Settings& server) {
  std::string text = "# For `quantgate gate`. The server that this was written from has:\n";
  for (const auto& [name, setting] : server) {
    if (setting.known() && name != "boot_warnings") {
      text += fmt::format("#   {} = {}\n", printable(name), printable(excerpt(setting.value, 70)));
    }
  }
  text += R"(
# Drift decides a pass. Leave `checks` out to pair the whole quick audit as well.
checks = ["drift/*", "termination/short-answers", "speed/single"]
# drift_tokens = 32768   # the longest context
# speed_margin = 0.25    # the most speed that may be lost

)";
  const auto* recipe =
      std::ranges::find(recipes, value_of(server, "engine").value_or(""), &Recipe::engine);
  text += recipe != recipes.end() ? launched_arms(*recipe, value_of(server, "model").value_or(""))
                                  : running_arms(value_of(server, "url").value_or(""));
  return text + R"(
# A matrix has a candidate for each combination of its knobs' values.
# [matrix.sampler]
# greedy = {}
# warm = { sampler = { temperature = 0.6 } }
)";
}

}  // namespace quantgate
