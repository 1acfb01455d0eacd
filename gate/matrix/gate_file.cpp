#include "gate/matrix/gate_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "core/dtypes.hpp"
#include "core/flag_table.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "gate/matrix/launch_command.hpp"
#include "gate/matrix/toml_value.hpp"
#include "runners/endpoint/configuration.hpp"
#include "runners/secrets/redaction.hpp"

namespace quantgate {
namespace {

using Names = std::vector<std::string>;

const Names server_keys = {"url",      "launch",       "args",    "env",    "ready",
                           "teardown", "boot_seconds", "log",     "expect", "declare",
                           "sampler",  "flags",        "kv_dtype"};

Names with(Names names, const Names& more) {
  names.insert(names.end(), more.begin(), more.end());
  return names;
}

// It becomes a file's name.
std::string checked_name(const TomlValue& where, const std::string& name) {
  constexpr std::string_view allowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.";
  if (name.empty() || name.size() > 200 || name.starts_with('.') || name.starts_with('-') ||
      name.find_first_not_of(allowed) != std::string::npos) {
    throw where.error(fmt::format("'{}' cannot be a name; use up to 200 letters, digits and _-+.",
                                  excerpt(name, 60)));
  }
  return name;
}

int64_t seconds_in(const TomlValue& value) {
  const double seconds = parse_number(value.text()).value_or(0);
  if (seconds < 1 || seconds > 86'400) {
    throw value.error(fmt::format("{} is '{}'; give 1 to 86400", value.key(), value.text()));
  }
  return static_cast<int64_t>(seconds);
}

bool boolean_in(const TomlValue& value) {
  if (value.text() != "true" && value.text() != "false") {
    throw value.error(
        fmt::format("{} is '{}'; give true or false", value.key(), excerpt(value.text(), 60)));
  }
  return value.text() == "true";
}

// To a shell, a second line would be another command.
std::string on_one_line(const std::string& args) {
  return replace_all(replace_all(replace_all(args, "\r", ""), "\\\n", " "), "\n", " ");
}

// `args` and `flags` add to what the arm has, tables are merged, and the rest replaces it.
void apply(const TomlValue& table, Arm& arm) {
  const std::map<std::string, std::string*> texts = {
      {"run", &arm.run},          {"url", &arm.url}, {"launch", &arm.launch},
      {"ready", &arm.ready},      {"log", &arm.log}, {"teardown", &arm.teardown},
      {"kv_dtype", &arm.kv_dtype}};
  const std::map<std::string, Arm::Values*> tables = {{"env", &arm.env},
                                                      {"expect", &arm.expect},
                                                      {"declare", &arm.declare},
                                                      {"sampler", &arm.sampler}};
  if (table.find("url") != nullptr && table.find("launch") == nullptr &&
      table.find("args") == nullptr && table.find("env") == nullptr) {
    arm.launch = "";  // it is running already
  }
  for (const TomlValue& value : table.members()) {
    const std::string& key = value.key();
    if (texts.contains(key)) {
      *texts.at(key) = trim(value.text());
    } else if (tables.contains(key)) {
      Arm::Values merged = value.texts_by_key();
      merged.merge(*tables.at(key));
      *tables.at(key) = merged;
    } else if (key == "args") {
      arm.args = trim(arm.args + " " + on_one_line(std::string(trim(value.text()))));
    } else if (key == "flags") {
      arm.flags = with(arm.flags, value.texts());
    } else if (key == "boot_seconds") {
      arm.boot_seconds = seconds_in(value);
    } else if (key == "if_needed") {
      arm.is_only_for_narrow_caches = boolean_in(value);
    } else if (key == "name") {
      arm.name = checked_name(value, value.text());
    }
  }
  if (const TomlValue* expect = table.find("expect")) {
    expect->allow_only(expectable_settings());
  }
}

// It is also what the server is expected to hold, unless the arm says otherwise.
void fill_in_kv_dtype(Arm& arm, const TomlValue& where) {
  std::vector<std::string*> texts = {&arm.launch, &arm.args};
  for (Arm::Values* table : {&arm.env, &arm.declare}) {
    for (auto& [name, value] : *table) {
      texts.push_back(&value);
    }
  }
  const bool has_a_place = std::ranges::any_of(
      texts, [](const std::string* text) { return text->find("{kv_dtype}") != std::string::npos; });
  if (!arm.launch.empty() && has_a_place == arm.kv_dtype.empty()) {
    throw where.error(
        has_a_place
            ? fmt::format("{} has {{kv_dtype}} and no kv_dtype; give it one", arm.name)
            : fmt::format("{} has a kv_dtype and no place for it; put {{kv_dtype}} into launch, "
                          "args or env",
                          arm.name));
  }
  if (arm.kv_dtype.empty()) {
    return;
  }
  checked_name(where, arm.kv_dtype);  // it goes into a shell command
  for (std::string* text : texts) {
    *text = replace_all(*text, "{kv_dtype}", arm.kv_dtype);
  }
  if (!arm.declare.contains("kv_dtype")) {
    arm.expect.try_emplace("kv_dtype", arm.kv_dtype);
  }
}

bool has_a_narrow_cache(const Arm& arm) {
  const Arm::Values& said = arm.declare.contains("kv_dtype") ? arm.declare : arm.expect;
  const Dtype* dtype = said.contains("kv_dtype") ? find_dtype(said.at("kv_dtype")) : nullptr;
  return arm.role == Arm::Role::candidate && (dtype == nullptr || dtype->bits < 8);
}

bool takes_a_port(const Arm& arm) {
  const auto has_it = [](const std::string& text) {
    return text.find("{port}") != std::string::npos;
  };
  return has_it(arm.command()) ||
         (!arm.launch.empty() &&
          std::ranges::any_of(arm.env, has_it, &Arm::Values::value_type::second));
}

// `common` is [server]. A saved run, or a server elsewhere, is no subject of its args and env.
void refuse_unless_served_as_written(const Arm& arm, const Arm& common, const TomlValue& where) {
  const bool is_apart = !arm.run.empty() || !common.launch.empty() || arm.url != common.url;
  const Arm& spared = is_apart ? common : Arm();
  if (arm.launch.empty() && (arm.args != spared.args || arm.env != spared.env)) {
    throw where.error(fmt::format("{} has args or env and no launch; give it one", arm.name));
  }
  if (const std::string why = arm.launch.empty() ? "" : why_not_served_as_written(arm);
      !why.empty()) {
    throw where.error(fmt::format("{} would not be served as it is written: {}", arm.name, why));
  }
}

// The first key to which both give a value, and not the same one.
std::string disputed_key(const Arm::Values& one, const Arm::Values& other) {
  for (const auto& [key, value] : one) {
    if (other.contains(key) && other.at(key) != value) {
      return key;
    }
  }
  return "";
}

// What a knob's value sets, and does not add to.
Arm::Values replaced_by(const TomlValue& table) {
  Arm::Values values;
  for (const TomlValue& value : table.members()) {
    const std::string& key = value.key();
    if (key == "launch" || key == "url" || key == "kv_dtype") {
      values[key] = value.text();
    } else if (key == "env" || key == "sampler") {
      for (const auto& [name, text] : value.texts_by_key()) {
        values[fmt::format("{}.{}", key, name)] = text;
      }
    }
  }
  return values;
}

// A cell would be named after both values, and served as only one.
void refuse_rival_knobs(const TomlValue& matrix) {
  Arm::Values earlier;
  for (const TomlValue& knob : matrix.members()) {
    Arm::Values own;
    for (const TomlValue& value : knob.members()) {
      for (const auto& [key, text] : replaced_by(value)) {
        if (earlier.contains(key) && earlier.at(key) != text) {
          throw value.error(
              fmt::format("two knobs set {}, and a cell can have one value; make them one knob",
                          excerpt(key, 60)));
        }
        own[key] = own.contains(key) && own.at(key) != text ? "" : text;
      }
    }
    earlier.merge(own);
  }
}

void complete(Arm& arm, const Arm& common, const TomlValue& where) {
  if (!arm.run.empty()) {
    if (where.find("url") != nullptr || where.find("launch") != nullptr) {
      throw where.error(fmt::format("{} is a saved run and a server; keep one of them", arm.name));
    }
    arm.url = arm.launch = "";
  } else if (arm.url.empty() && takes_a_port(arm)) {
    arm.url = "http://127.0.0.1:{port}";
  } else if (arm.url.empty()) {
    throw where.error(fmt::format(
        "nothing says where {} is; give it a url, a run, or a launch with {{port}} in it",
        arm.name));
  }
  refuse_unless_served_as_written(arm, common, where);
  fill_in_kv_dtype(arm, where);
}

class ArmReader {
 public:
  explicit ArmReader(const TomlValue& root) : root_(root) {
    if (const TomlValue* server = root.find("server")) {
      server->allow_only(server_keys);
      apply(*server, common_);
    }
  }

  std::vector<Arm> read() {
    add_listed("baseline", Arm::Role::baseline);
    common_.stands_alone =
        arms_.empty() && root_.find("reference") != nullptr && root_.find("control") == nullptr;
    if (arms_.size() != 1 && !common_.stands_alone) {
      throw root_.error(
          "a gate has one [baseline]; add it, with a url, a run or a launch, or give a reference "
          "and no control");
    }
    add_listed("control", Arm::Role::control);
    add_listed("candidate", Arm::Role::candidate);
    if (const TomlValue* matrix = root_.find("matrix")) {
      add_cells(*matrix);
    }
    if (std::ranges::none_of(arms_, has_a_narrow_cache)) {
      std::erase_if(
          arms_, [](const Arm& arm) { return arm.is_only_for_narrow_caches && arm.knobs.empty(); });
    }
    if (arms_.empty() || arms_.back().role != Arm::Role::candidate) {
      throw root_.error("there is nothing to judge; add a [[candidate]] or a [matrix]");
    }
    return in_running_order();
  }

 private:
  void add(Arm arm, const TomlValue& where) {
    if (std::ranges::count(arms_, arm.name, &Arm::name) > 0) {
      throw where.error(fmt::format("two arms are called {}; give each a name", arm.name));
    }
    if (arms_.size() == max_arms) {
      throw where.error(fmt::format("there are over {} arms; split the gate", max_arms));
    }
    arms_.push_back(std::move(arm));
  }

  void add_listed(const std::string& key, Arm::Role role) {
    const TomlValue* listed = root_.find(key);
    for (const TomlValue* table :
         listed != nullptr ? listed->tables() : std::vector<const TomlValue*>()) {
      table->allow_only(with(server_keys, role == Arm::Role::control
                                              ? Names{"name", "run", "if_needed"}
                                              : Names{"name", "run"}));
      Arm arm = common_;
      arm.name = key;
      arm.role = role;
      arm.stands_alone = arm.stands_alone || role == Arm::Role::baseline;
      apply(*table, arm);
      complete(arm, common_, *table);
      add(std::move(arm), *table);
    }
  }

  std::vector<Arm> cells_of(const TomlValue& matrix) const {
    std::vector<Arm> cells = {common_};
    for (const TomlValue& knob : matrix.members()) {
      if (knob.members().empty() || cells.size() * knob.members().size() > max_arms) {
        throw knob.error(fmt::format("a matrix has 1 to {} cells; change the values of {}",
                                     max_arms, knob.key()));
      }
      std::vector<Arm> more;
      for (const Arm& cell : cells) {
        for (const TomlValue& value : knob.members()) {
          value.allow_only(server_keys);
          Arm& arm = more.emplace_back(cell);
          arm.knobs[knob.key()] = value.key();
          arm.name = checked_name(value, cell.name + (cell.name.empty() ? "" : "+") + value.key());
          apply(value, arm);
        }
      }
      cells = std::move(more);
    }
    refuse_rival_knobs(matrix);
    return cells;
  }

  // A cell that the baseline or a control already is would only be run twice.
  void add_cells(const TomlValue& matrix) {
    for (Arm& cell : matrix.members().empty() ? std::vector<Arm>() : cells_of(matrix)) {
      complete(cell, common_, matrix);
      const auto twin = std::ranges::find_if(arms_, [&](const Arm& arm) {
        return arm.role != Arm::Role::candidate && arm.knobs.empty() &&
               arm.configuration() == cell.configuration() &&
               disputed_key(arm.expect, cell.expect).empty() &&
               disputed_key(arm.declare, cell.declare).empty();
      });
      if (twin != arms_.end()) {
        twin->knobs = cell.knobs;
        twin->expect.merge(cell.expect);
        twin->declare.merge(cell.declare);
      } else {
        add(std::move(cell), matrix);
      }
    }
  }

  // Candidates that share a server follow one another.
  std::vector<Arm> in_running_order() {
    std::map<std::string, size_t> first_use;
    for (const Arm& arm : arms_) {
      if (arm.role == Arm::Role::candidate) {
        first_use.try_emplace(arm.server(), first_use.size());
      }
    }
    std::ranges::stable_sort(arms_, {}, [&](const Arm& arm) {
      return std::pair(arm.role, arm.role == Arm::Role::candidate ? first_use.at(arm.server()) : 0);
    });
    return arms_;
  }

  const TomlValue& root_;
  Arm common_;
  std::vector<Arm> arms_;
};

GateStep step_in(const TomlValue& table) {
  table.allow_only({"name", "command"});
  const TomlValue* command = table.find("command");
  const Names arguments = command != nullptr ? command->texts() : Names();
  if (arguments.empty() || (arguments[0] != "probe" && arguments[0] != "checkpoint")) {
    throw table.error(
        R"(a step runs probe or checkpoint; write command = ["probe", "--backend", "vllm"])");
  }
  const TomlValue* name = table.find("name");
  return {name != nullptr ? checked_name(*name, name->text()) : arguments[0], arguments};
}

// One with {flags} in it is run for each server that the gate launches.
std::vector<GateStep> steps_in(const TomlValue& table, const std::vector<Arm>& arms) {
  const GateStep written = step_in(table);
  if (join(written.arguments, " ").find("{flags}") == std::string::npos) {
    return {written};
  }
  std::vector<GateStep> steps;
  for (const Arm& arm : arms) {
    if (arm.launch.empty() || std::ranges::count(steps, arm.server(), &GateStep::server) > 0) {
      continue;
    }
    const std::optional<std::string> flags = engine_flags_in(arm.command());
    if (!flags) {
      throw table.error(fmt::format(
          "{{flags}} are those after `vllm serve`, `sglang serve`, `launch_server` or the image "
          "vllm-openai, and the launch of {} has none of these; write the flags out",
          arm.name));
    }
    const std::string lost =
        variable_left_outside({.launch = join(written.arguments, " "), .env = arm.env});
    if (!lost.empty()) {
      throw table.error(fmt::format(
          "the step's container would not get {0}, which {1} sets; add --env {0} to its --python",
          excerpt(lost, 60), arm.name));
    }
    if (const std::string kept = variable_kept_from(join(written.arguments, " "), arm.command());
        !kept.empty()) {
      throw table.error(fmt::format(
          "the launch of {1} sets {0}, without which the step may probe other kernels; set it in "
          "the step's --python too, as with `docker run --env {0}`, or move it to the arm's `env`",
          printable(without_secrets(excerpt(kept, 60))), arm.name));
    }
    GateStep& step = steps.emplace_back(
        GateStep{.name = written.name + "-" + arm.name, .server = arm.server(), .env = arm.env});
    for (const std::string& argument : written.arguments) {
      step.arguments.push_back(replace_all(argument, "{flags}", *flags));
    }
  }
  if (steps.empty()) {
    throw table.error("{flags} are those of an arm's launch, and no arm has one; write them out");
  }
  return steps;
}

}  // namespace

std::string_view name_of(Arm::Role role) {
  constexpr std::array names = {"baseline", "control", "candidate"};
  return names.at(static_cast<size_t>(role));
}

std::string Arm::command() const {
  return launch.find("{args}") != std::string::npos ? replace_all(launch, "{args}", args)
                                                    : std::string(trim(launch + " " + args));
}

std::string Arm::server() const {
  return Json(Json::Array{run, url, launch.empty() ? "" : command(), env, teardown}).dump();
}

std::string Arm::configuration() const {
  return server() + Json(Json::Array{sampler, flags}).dump();
}

GateFile read_gate_file(const std::string& path) {
  const TomlValue root = TomlValue::read_file(path);
  // Each is the key of the same name, with underscores.
  const std::vector<Flag> flags = {
      flag::seed,         flag::profile,          flag::scenarios,        flag::context,
      flag::drift_tokens, flag::drift_rounds,     flag::thinking,         flag::max_kl,
      flag::max_ratio,    flag::margin,           flag::speed_margin,     flag::reference,
      flag::original,     flag::reference_tokens, flag::reference_python, flag::reference_device};
  Names keys = {"checks", "flags",    "runs",    "trust_baseline", "step",
                "server", "baseline", "control", "candidate",      "matrix"};
  Options options;
  for (const Flag& flag : flags) {
    if (const TomlValue* value = root.find(keys.emplace_back(replace_all(flag.key(), "-", "_")))) {
      options.set(flag, value->text());
    }
  }
  root.allow_only(keys);
  const std::filesystem::path file = std::filesystem::absolute(path);
  GateFile gate{.folder = file.parent_path(),
                .runs = file.stem().string() + "-runs",
                .options = options,
                .arms = ArmReader(root).read()};
  if (const TomlValue* runs = root.find("runs")) {
    gate.runs = runs->text();
  }
  if (const TomlValue* checks = root.find("checks")) {
    gate.checks = checks->texts();
  }
  if (const TomlValue* words = root.find("flags")) {
    gate.flags = words->texts();
  }
  if (const TomlValue* trust = root.find("trust_baseline");
      trust != nullptr && boolean_in(*trust)) {
    gate.options.add(flag::trust_baseline);
  }
  const TomlValue* steps = root.find("step");
  for (const TomlValue* table :
       steps != nullptr ? steps->tables() : std::vector<const TomlValue*>()) {
    for (const GateStep& step : steps_in(*table, gate.arms)) {
      if (std::ranges::count(gate.steps, step.name, &GateStep::name) > 0) {
        throw table->error(fmt::format("two steps are called {}; give each a name", step.name));
      }
      gate.steps.push_back(step);
    }
  }
  return gate;
}

}  // namespace quantgate
