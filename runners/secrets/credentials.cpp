#include "runners/secrets/credentials.hpp"

#include <algorithm>
#include <array>

#include "runners/secrets/redaction.hpp"

namespace quantgate {
namespace {

// These are the model's input, where any name may occur.
constexpr std::array<std::string_view, 3> read_by_the_model = {"messages", "tools",
                                                               "response_format"};

// NOLINTNEXTLINE(misc-no-recursion): no deeper than Json::max_depth
Json take_credentials(const Json& value, std::vector<std::string>& taken) {
  if (value.is_array()) {
    Json::Array items = value.items();
    for (Json& item : items) {
      item = take_credentials(item, taken);
    }
    return items;
  }
  if (!value.is_object()) {
    return value;
  }
  Json::Object members = value.members();
  for (auto& [field, member] : members) {
    if (member.is_text() && names_a_credential(field)) {
      taken.push_back(member.text());
      member = hidden_mark;
    } else if (std::ranges::count(read_by_the_model, field) == 0) {
      member = take_credentials(member, taken);
    }
  }
  return members;
}

}  // namespace

std::vector<std::string> credentials_in(const Json& body) {
  std::vector<std::string> taken;
  take_credentials(body, taken);
  return taken;
}

Json without_credentials(const Json& body) {
  std::vector<std::string> taken;
  return take_credentials(body, taken);
}

}  // namespace quantgate
