#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/record.hpp"
#include "core/statistics.hpp"
#include "suites/common/audit_client.hpp"
#include "suites/common/haystack.hpp"

// What the checks that hide codes share: sizing, asking and counting.
namespace quantgate {

inline constexpr std::array needle_depths = {0.05, 0.25, 0.5, 0.75, 0.95};

// One that several checks share.
inline constexpr const char* shared_easy_task = "/isolation/control";

// The filler of an easy task.
inline constexpr size_t easy_words = 32;

// Sizes prompts by the server's own token counts, where it gives believable ones.
class PromptSizer {
 public:
  explicit PromptSizer(AuditClient& client);

  // For a task whose prompts have more around their filler than make_haystack()'s.
  void allow_for(const Exchange& easy);

  size_t words_for(int64_t tokens) const;
  double tokens_per_word() const { return tokens_per_word_; }
  bool is_counted() const { return counted_; }

 private:
  bool counted_ = false;
  double tokens_per_word_ = 1.25;
  double overhead_ = 60;
};

// A greedy request that reads nothing from the prefix cache. `tokens` is the prompt's length.
Query recall_query(const AuditClient& client, const std::string& name, const Haystack& haystack,
                   int64_t tokens, Json::Object notes = {});

struct Recall {
  Recall() = default;
  explicit Recall(const std::vector<Exchange>& exchanges);

  Tally found;                           // of the replies that got as far as an answer
  size_t unanswered = 0;                 // the budget ran out in sound reasoning
  std::optional<int64_t> prompt_tokens;  // the fewest that the server counted
  Json::Array misses;

  bool perfect() const { return misses.empty() && unanswered == 0; }
  bool shows_ability() const {
    return unanswered == 0 && found.trials > 0 && 5 * found.hits >= 4 * found.trials;
  }

  // "4 of 5"
  std::string score() const;
};

bool is_recalled(const Exchange& exchange);

// Five of them, one at a time.
void ask_short_haystacks(AuditClient& client, std::string_view round,
                         HaystackMaker make = make_haystack);

// Their first round. Returns whether it shows that the model can do the task.
bool ask_easy_task(AuditClient& client, std::string_view name, HaystackMaker make = make_haystack);
std::vector<Exchange> easy_task_replies(const CheckResults& results,
                                        std::string_view name);  // throws DataError

// None when the easy task shows that the model can do the task.
std::optional<Judgement> judge_easy_task(const std::vector<Exchange>& easy_replies);

// Whether the server counted so many fewer tokens than were sent that sizing cannot explain it.
bool was_cut(int64_t counted, int64_t sent);

}  // namespace quantgate
