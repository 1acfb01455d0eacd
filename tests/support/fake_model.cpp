#include "tests/support/fake_model.hpp"

#include "core/text.hpp"
#include "suites/common/filler.hpp"

namespace quantgate::test {
namespace {

std::string after(const std::string& text, const std::string& lead, size_t length) {
  const size_t at = text.find(lead);
  return at == std::string::npos ? "" : text.substr(at + lead.size(), length);
}

std::string codes_asked_for(const Question& question) {
  std::string codes = question.needle();
  for (const std::string box : {"yellow", "purple", "orange", "white"}) {
    if (question.holds("three numbers") || question.holds("ring is in the " + box) ||
        question.holds("is the code of the " + box)) {
      codes += " " + after(question.prompt, "The code of the " + box + " box is ", 5);
    }
  }
  return std::string(trim(codes));
}

std::vector<ToolCall> calls_for(const std::string& prompt) {
  std::vector<ToolCall> calls;
  for (const std::string& word : words_of(prompt.substr(prompt.find("Call open_locker")))) {
    if (word.size() > 5 && word[1] >= '1' && word[1] <= '9') {
      calls.push_back({"call" + word.substr(1, 5), "open_locker",
                       R"({"code": ")" + word.substr(1, 5) + R"(", "note": "It was seen to."})"});
    }
  }
  return calls;
}

// Each word follows from the one before, however that was read.
std::string continuation(const std::string& prompt, int64_t tokens) {
  static const std::vector<std::string> nouns = filler_nouns();
  std::string text;
  std::string word(trim(words_of(prompt).back()));
  for (int64_t i = 0; i < tokens; ++i) {
    word = Random(1, word).pick(nouns);
    text += " " + word;
  }
  return text;
}

}  // namespace

std::vector<std::string> words_of(const std::string& text) {
  std::vector<std::string> words;
  for (size_t start = 0; start < text.size(); start += words.back().size()) {
    const size_t end = text.find_first_of(" \n", text.find_first_not_of(" \n", start));
    words.push_back(text.substr(start, end - start));
  }
  return words;
}

std::string prose(size_t words, uint64_t seed) {
  Random random(seed, "prose");
  return join(filler_sentences(words, random), " ");
}

std::string needle_in(const std::string& prompt) {
  return after(prompt, "The secret code is ", 5);
}

std::string Question::needle() const {
  return needle_in(prompt);
}

Question question_in(const Json& body) {
  Question question{.prompt = body["prompt"].text_or(""), .body = body};
  const Json::Array messages = body["messages"].items_or_none();
  for (const Json& message : messages) {
    std::string text = message["content"].text_or("");
    for (const Json& part : message["content"].items_or_none()) {
      text += part["text"].text_or("");
    }
    if (message["role"] == Json("user")) {
      std::swap(text, question.prompt);
    }
    const bool is_continued = &message == &messages.back() && message["role"] == Json("assistant");
    question.earlier += text.empty() || is_continued ? "" : text + "\n";
  }
  return question;
}

Answer healthy_answer(const Question& question) {
  Answer answer{.content = "Here is a short answer that runs to ten words.",
                .prompt_tokens = question.tokens,
                .logprobs = !question.body["logprobs"].is_null()};
  const bool wants_much = question.holds("a long story") || question.holds("a long essay") ||
                          question.holds("Python class");
  if (question.is_raw()) {
    answer.content = continuation(question.prompt, question.budget());
    answer.finish_reason = "length";
  } else if (wants_much) {
    answer.content = prose(question.budget());
    answer.finish_reason = "length";
  } else if (question.holds("Repeat this text exactly")) {
    const std::string text = question.prompt.substr(question.prompt.find('\n'));
    const Json::Array stops = question.body["stop"].items_or_none();
    answer.content = trim(text.substr(0, stops.empty() ? text.size() : text.find(stops[0].text())));
  } else if (question.holds("Call open_locker")) {
    answer = {.tool_calls = calls_for(question.prompt),
              .finish_reason = "tool_calls",
              .prompt_tokens = question.tokens};
  } else if (question.holds("Reply in JSON")) {
    answer.content = R"({"code": ")" + needle_in(question.earlier + question.prompt) +
                     R"(", "note": "It was seen to."})";
  } else if (question.holds("secret code") && question.holds("one short sentence")) {
    answer.content =
        "The code that you gave me is " + needle_in(question.earlier + question.prompt) + ".";
  } else if (const std::string codes = codes_asked_for(question); !codes.empty()) {
    answer.content = "I have read the text, and the code is " + codes + ".";
  } else if (!question.body["tools"].is_null() &&
             question.body["messages"].items().back()["role"] == Json("user")) {
    answer = {.tool_calls = {{"call_1", "read_file", R"({"path": "reports/week.txt"})"}},
              .finish_reason = "tool_calls",
              .prompt_tokens = question.tokens};
  } else if (!question.is_greedy()) {
    answer.content = "Here is sample " + question.body["seed"].dump() + ", in a few more words.";
  }
  return answer;
}

}  // namespace quantgate::test
