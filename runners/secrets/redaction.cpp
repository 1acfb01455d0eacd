#include "runners/secrets/redaction.hpp"

#include <fmt/core.h>
#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <mutex>

#include "core/environment.hpp"
#include "core/text.hpp"
#include "runners/secrets/credentials.hpp"

namespace quantgate {
namespace {

// A shorter value, such as "true", also occurs by chance.
constexpr size_t shortest_remembered = 8;

// With "=", or for a flag with a space.
const RE2& name_and_value() {
  static const RE2 pattern(R"re((?:(--[\w-]+)(?:=|\s+)|(\w+)=)("[^"\n]*"|'[^'\n]*'|[^\s'"]*))re");
  return pattern;
}

// Each value that a secret's name stands before, with its quotes.
std::vector<std::string_view> named_values(std::string_view text) {
  std::vector<std::string_view> values;
  re2::StringPiece rest(text.data(), text.size());
  std::string flag;
  std::string variable;
  for (re2::StringPiece value;
       RE2::FindAndConsume(&rest, name_and_value(), &flag, &variable, &value);) {
    // The usage of our own flags, and a Python call's arguments.
    const bool is_generic = variable == "key" || variable == "token" || value.starts_with("VALUE");
    if (!names_a_secret(flag + variable) || is_generic || value.starts_with("--")) {
      rest = {value.data(), value.size() + rest.size()};  // it may hold another, as after --env
    } else if (!value.empty()) {
      values.emplace_back(value.data(), value.size());
    }
  }
  return values;
}

class KnownSecrets {
 public:
  KnownSecrets() {
    for (char** variable = environ; *variable != nullptr; ++variable) {
      const std::string entry = *variable;
      if (const size_t equals = entry.find('='); names_a_secret(entry.substr(0, equals))) {
        add(entry.substr(equals + 1));
      }
    }
  }

  void add(const std::string& secret) {
    const std::scoped_lock lock(mutex_);
    std::error_code no_path;
    const bool is_a_path = secret.starts_with('/') && std::filesystem::exists(secret, no_path);
    if (secret.size() >= shortest_remembered && !is_a_path) {
      secrets_.push_back(secret);
      std::ranges::sort(secrets_, std::greater(), &std::string::size);  // one may hold another
    }
  }

  std::string take_out_of(std::string text) {
    const std::scoped_lock lock(mutex_);
    for (const std::string& secret : secrets_) {
      text = replace_all(text, secret, redacted_mark);
    }
    return text;
  }

 private:
  std::mutex mutex_;
  std::vector<std::string> secrets_;
};

KnownSecrets& known_secrets() {
  static KnownSecrets known;
  return known;
}

std::string without_named_values(const std::string& text) {
  std::string kept;
  const char* done = text.data();
  for (std::string_view value : named_values(text)) {
    // In a log, the next field follows without a space.
    value = value.substr(0, value.find_last_not_of(",);") + 1);
    kept.append(done, static_cast<size_t>(value.data() - done)).append(redacted_mark);
    done = value.data() + value.size();
  }
  return kept.append(done, text.data() + text.size());
}

}  // namespace

bool names_a_secret(const std::string& name) {
  static const RE2 secret(
      "(?i:key|token|secret|password|passwd)$|SECRET|PASSWORD|_PASS$|_PAT$|KEY_ID$");
  static const RE2 of_a_tokenizer(
      "(?i)(?:^|[_-])(?:bos|eos|pad|unk|sep|mask|stop|start|end|first|next|last|per)[_-]token$");
  return names_a_credential(name) ||
         (RE2::PartialMatch(name, secret) && !RE2::PartialMatch(name, of_a_tokenizer));
}

std::vector<std::string> secrets_named_in(const std::string& command) {
  static const RE2 variable(R"(\$\{?(\w+)\}?)");
  std::vector<std::string> secrets;
  for (std::string_view value : named_values(command)) {
    if (value.starts_with('"') || value.starts_with('\'')) {
      value = value.substr(1, value.size() - 2);
    }
    const std::string text(value.substr(0, value.find_last_not_of(';') + 1));
    std::string name;
    secrets.push_back(RE2::FullMatch(text, variable, &name) ? environment_variable(name) : text);
  }
  return secrets;
}

void remember_secrets(const std::vector<std::string>& secrets) {
  for (const std::string& secret : secrets) {
    known_secrets().add(secret);
  }
}

bool names_a_credential(const std::string& name) {
  static const RE2 pattern(fmt::format("(?i)(?:{})$", credential_names));
  return RE2::PartialMatch(name, pattern);
}

std::string without_secrets(std::string text) {
  static const RE2 named(fmt::format(
      R"re((?i)((?:{0})\\?['"]?\s*[=:]\s*(?:['"]?(?:Bearer|Basic)\s+)?|--(?:{0}|token)[\s=]+|)re"
      R"re([?&](?:key|token|sig)=|Bearer\s+)(?:\[[^\]]*\]|"[^"\n]*"|'[^'\n]*'|[^\s,)&]+))re",
      credential_names));
  static const RE2 in_a_url(R"((://[^\s/:@]*:)[^\s/]+@)");
  static const RE2 shaped(
      R"(\b(?:hf_[A-Za-z0-9]{30,}|sk-[\w-]{20,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|)"
      R"(nvapi-[\w-]{30,}|AKIA[0-9A-Z]{16}))");
  const std::string mark(redacted_mark);
  text = known_secrets().take_out_of(std::move(text));
  RE2::GlobalReplace(&text, in_a_url, "\\1" + mark + "@");
  RE2::GlobalReplace(&text, named, "\\1" + mark);
  RE2::GlobalReplace(&text, shaped, mark);
  // Most lines of a log have no such name, and one search tells.
  static const RE2 may_name_one("(?i)key|token|secret|pass|_pat");
  return RE2::PartialMatch(text, may_name_one) ? without_named_values(text) : text;
}

Settings without_secrets(Settings settings) {
  for (auto& [name, setting] : settings) {
    if (names_a_secret(name)) {
      setting.value = redacted_mark;
    } else if (name != "engine") {  // its name is a common stand-in for a key
      setting.value = without_secrets(setting.value);
    }
  }
  return settings;
}

}  // namespace quantgate
