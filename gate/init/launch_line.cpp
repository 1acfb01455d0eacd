#include "gate/init/launch_line.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "core/check.hpp"
#include "core/environment.hpp"
#include "core/text.hpp"
#include "runners/secrets/redaction.hpp"

namespace quantgate {
namespace {

using Words = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;

constexpr std::array engine_variables = {
    "CUDA_*", "FLASHINFER_*", "GGML_*", "HF_*",      "HIP_*",    "LLAMA_*",
    "NCCL_*", "OLLAMA_*",     "OMP_*",  "PYTORCH_*", "ROCR_*",   "SGLANG_*",
    "SGL_*",  "TLLM_*",       "TORCH*", "TRITON_*",  "TRTLLM_*", "VLLM_*"};

// These are worth writing down only where the gate's own would not do.
constexpr std::array search_paths = {"LD_LIBRARY_PATH", "LD_PRELOAD", "PATH", "PYTHONPATH"};

// The gate asks on loopback, in plain HTTP, with no key.
constexpr std::array access_flags = {"--api-key", "--api-key-file", "--admin-api-key", "--ssl-*"};

std::string name_of_flag(const std::string& word) {
  return replace_all(word.substr(0, word.find('=')), "_", "-");
}

// With their values. A key may have several.
void drop_flags(Words& words, const Words& globs) {
  Words kept;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string name = name_of_flag(words[i]);
    if (std::ranges::none_of(globs,
                             [&](const auto& glob) { return matches(name_of_flag(glob), name); })) {
      kept.push_back(words[i]);
      continue;
    }
    size_t values = name == "--api-key" ? words.size() : 1;
    values = words[i].find('=') == std::string::npos ? values : 0;
    for (; values > 0 && i + 1 < words.size() && !words[i + 1].starts_with('-'); --values) {
      ++i;
    }
  }
  words = kept;
}

void drop_secrets(Words& words, Words& left_out) {
  for (const std::string& word : Words(words)) {
    if (word.starts_with("-") && (names_a_credential(name_of_flag(word)) || word == "-hft")) {
      drop_flags(words, {word.substr(0, word.find('='))});
      left_out.push_back(name_of_flag(word) + ", which is a secret");
    }
  }
  for (std::string& word : words) {
    // Inside a URL or JSON.
    if (const std::string safe = without_secrets(word); safe != word) {
      word = safe;
      left_out.push_back("the secret in " + safe);
    }
  }
}

void set_flags(Words& words, const LaunchRecipe::Flags& flags) {
  for (const Words& flag : flags) {
    if (flag.size() > 1) {
      drop_flags(words, {flag.front()});
    } else {
      std::erase(words, flag.front());
    }
    words.insert(words.end(), flag.begin(), flag.end());
  }
}

void adapt(Words& words, const LaunchRecipe& recipe, bool takes_the_port, LaunchLine& line) {
  drop_flags(words, {access_flags.begin(), access_flags.end()});
  drop_flags(words, recipe.replaced);
  drop_secrets(words, line.left_out);
  if (takes_the_port && recipe.address_variable.empty()) {
    set_flags(words, {{"--host", "127.0.0.1"}, {"--port", "{port}"}});
  } else if (takes_the_port) {
    line.environment[recipe.address_variable] = "127.0.0.1:{port}";
  }
  set_flags(words, recipe.reporting_flags);
  set_flags(words, recipe.cache_flags);
  for (const auto& [name, value] : recipe.cache_variables) {
    line.environment[name] = value;
  }
}

std::string for_the_shell(Words words) {
  for (std::string& word : words) {
    const std::string bare = replace_all(replace_all(word, "{port}", "1"), "{kv_dtype}", "x");
    word = shell_quote(bare) == bare ? word : shell_quote(word);
  }
  return join(words, " ");
}

bool is_engine(const RunningServer& server, const LaunchRecipe& recipe) {
  const auto names_it = [&](const std::string& word) {
    return !word.starts_with('-') && word.find(recipe.program) != std::string::npos;
  };
  const auto first = static_cast<ptrdiff_t>(std::min<size_t>(server.command.size(), 4));
  return std::any_of(server.command.begin(), server.command.begin() + first, names_it) ||
         (!server.inner_port.empty() && names_it(server.image));
}

LaunchLine of_container(const RunningServer& server, const LaunchRecipe& recipe) {
  const std::string name = "quantgate-{port}";
  LaunchLine line{.origin = "its container", .teardown = "docker rm --force " + name};
  Words run = {"docker", "run", "--rm", "--name", name};
  run.insert(run.end(), server.run_flags.begin(), server.run_flags.end());
  const bool is_on_the_host = server.inner_port.empty();
  run.insert(run.end(), {is_on_the_host ? "--network" : "--publish",
                         is_on_the_host ? "host" : "127.0.0.1:{port}:" + server.inner_port});
  for (const auto& [variable, value] : server.environment) {
    if (variable.ends_with("API_KEY")) {
      continue;
    }
    if (names_a_secret(variable) || without_secrets(value) != value) {
      run.insert(run.end(), {"--env", variable});
      line.left_out.push_back(fmt::format("the value of {}, which you must export", variable));
    } else {
      line.environment[variable] = value;
    }
  }
  Words command = server.command;
  if (command.size() == 3 && command[0].ends_with("sh") && command[1].ends_with('c')) {
    // A script's words keep their quotes, and the server is taken to be its last command.
    Words script = split(trim(replace_all(command[2], "\\\n", " ")), ' ');
    std::erase(script, "");
    adapt(script, recipe, is_on_the_host, line);
    command[2] = join(script, " ") + " {args}";
  } else {
    adapt(command, recipe, is_on_the_host, line);
  }
  for (const auto& [variable, value] : std::exchange(line.environment, {})) {
    run.insert(run.end(), {"--env", fmt::format("{}={}", variable, value)});
  }
  run.insert(run.end(), {"--entrypoint", command.front(), server.image});
  run.insert(run.end(), command.begin() + 1, command.end());
  line.command = for_the_shell(run);
  return line;
}

LaunchLine of_process(const RunningServer& server, const LaunchRecipe& recipe) {
  LaunchLine line{.origin = "its process"};
  for (const auto& [name, value] : server.environment) {
    const bool is_the_engines = std::ranges::any_of(
        engine_variables, [&whole = name](const char* glob) { return matches(glob, whole); });
    const bool is_another_path =
        std::ranges::count(search_paths, name) > 0 && value != environment_variable(name);
    if (is_the_engines && (names_a_secret(name) || without_secrets(value) != value)) {
      line.left_out.push_back(name + ", which is a secret");
    } else if (is_the_engines || is_another_path) {
      line.environment[name] = value;
    }
  }
  Words words = server.command;
  adapt(words, recipe, true, line);
  const auto is_in_its_folder = [&](const std::string& word) {
    const std::filesystem::path path = word.substr(word.find('=') + 1);
    std::error_code unreadable;
    return !path.empty() && path.is_relative() &&
           std::filesystem::exists(server.folder / path, unreadable);
  };
  const bool needs_its_folder =
      std::ranges::any_of(words, is_in_its_folder) ||
      std::ranges::any_of(line.environment, is_in_its_folder, &Variables::value_type::second);
  line.command =
      (needs_its_folder ? "cd " + shell_quote(server.folder) + " && " : "") + for_the_shell(words);
  return line;
}

}  // namespace

LaunchLine launch_line(const LaunchRecipe& recipe, const std::vector<RunningServer>& on_its_port,
                       const ServerAccount& account) {
  for (const RunningServer& server : on_its_port) {
    if (is_engine(server, recipe)) {
      return server.is_container() ? of_container(server, recipe) : of_process(server, recipe);
    }
  }
  RebuiltCommand rebuilt = recipe.rebuild(account);
  LaunchLine line{.origin = "what it tells of itself",
                  .environment = rebuilt.environment,
                  .left_out = rebuilt.left_out};
  adapt(rebuilt.words, recipe, true, line);
  line.command = for_the_shell(rebuilt.words);
  return line;
}

}  // namespace quantgate
