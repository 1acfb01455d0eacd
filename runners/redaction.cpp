#include "runners/redaction.hpp"

#include <fmt/core.h>
#include <re2/re2.h>
#include <unistd.h>

#include <vector>

#include "core/text.hpp"
#include "runners/endpoint/credentials.hpp"

namespace quantgate {
namespace {

// A shorter value, such as "true", also occurs by chance; and a path is no secret.
std::vector<std::string> secrets_in_the_environment() {
  static const RE2 entry(R"((?is)\w*(?:key|token|secret|password)=([^/].{11,}))");
  std::vector<std::string> secrets;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (std::string value; RE2::FullMatch(*variable, entry, &value)) {
      secrets.push_back(value);
    }
  }
  return secrets;
}

}  // namespace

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
  static const std::vector<std::string> ours = secrets_in_the_environment();
  const std::string mark(redacted_mark);
  RE2::GlobalReplace(&text, in_a_url, "\\1" + mark + "@");
  RE2::GlobalReplace(&text, named, "\\1" + mark);
  RE2::GlobalReplace(&text, shaped, mark);
  for (const std::string& secret : ours) {
    text = replace_all(text, secret, mark);
  }
  return text;
}

Settings without_secrets(Settings settings) {
  for (auto& [name, setting] : settings) {
    setting.value =
        names_a_credential(name) ? std::string(redacted_mark) : without_secrets(setting.value);
  }
  return settings;
}

}  // namespace quantgate
