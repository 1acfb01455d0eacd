#pragma once

#include <string>
#include <string_view>
#include <vector>

// What lies around the JSON of a saved response: SSE's fields, HTTP's headers, and curl's notes.
namespace quantgate::capture {

struct FramedLine {
  enum class Kind {
    framing,
    status,  // the text begins with the code
    event,
    done,  // the text is whatever follows on the line
    body,
  };
  Kind kind = Kind::framing;
  std::string_view text;
};

class Framing {
 public:
  // The lines that this one completes. curl writes its notes and its meter at any byte of a
  // response, so they are cut out, and what they tore is joined.
  std::vector<std::string> mend(std::string_view line);

  // At the end: what a note tore, and nothing completed.
  const std::string& rest() const { return torn_; }

  FramedLine read(std::string_view line);

 private:
  bool is_of_the_command(std::string_view line);

  std::string torn_;
  bool in_headers_ = false;
  bool in_command_ = false;
  bool in_quotes_ = false;
};

// A chunk's size, a time or a progress bar.
bool is_only_figures(std::string_view line);

}  // namespace quantgate::capture
