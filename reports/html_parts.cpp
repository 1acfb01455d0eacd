#include "reports/html_parts.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "reports/escape.hpp"
#include "reports/remedies.hpp"

namespace quantgate::html {
namespace {

std::string with_code(std::string_view text) {
  std::string html;
  bool is_code = false;
  for (const std::string& part : split(text, '`')) {
    html += is_code ? "<code>" + markup_text(part) + "</code>" : markup_text(part);
    is_code = !is_code;
  }
  return html;
}

}  // namespace

std::string badge(Verdict verdict) {
  return fmt::format("<span class='badge {0}'>{0}</span>", name_of(verdict));
}

std::string block(std::string_view text) {
  return text.empty() ? "" : "<pre>" + markup_lines(text) + "</pre>\n";
}

std::string folded(const std::string& label, const std::string& body) {
  return body.empty() ? ""
                      : fmt::format("<details><summary>{}</summary>\n{}</details>\n", label, body);
}

std::string fact(std::string_view name, const std::string& html) {
  return html.empty() ? "" : fmt::format("<dt>{}</dt><dd>{}</dd>\n", markup_text(name), html);
}

std::string facts(const std::string& all) {
  return all.empty() ? "" : "<dl>\n" + all + "</dl>\n";
}

std::string command(std::string_view line) {
  return line.empty() ? "" : "<pre class='command'>" + markup_text(line) + "</pre>";
}

std::string remedy(const std::string& cause) {
  const Remedy& found = remedy_for(cause);
  return cause.empty() ? ""
                       : fact("to confirm", with_code(found.confirm)) +
                             fact("usual fix", with_code(found.fix));
}

}  // namespace quantgate::html
