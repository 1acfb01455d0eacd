#include "suites/packs/benchlocal/sandbox_episodes.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "suites/packs/benchlocal/grading.hpp"

namespace quantgate::benchlocal {
namespace {

constexpr int64_t usual_turns = 15;

// benchlocal takes think tags out before a sandbox sees the text.
Json completion_of(const Reply& reply, size_t turn) {
  Json::Object message = assistant_message(reply, turn).members();
  if (!reply.reasoning.empty()) {
    message["reasoning_content"] = reply.reasoning;
  }
  const Json choice =
      Json::Object{{"index", 0}, {"message", message}, {"finish_reason", reply.finish_reason}};
  return Json::Object{{"choices", Json::Array{choice}},
                      {"usage", Json::Object{{"completion_tokens", reply.tokens_written()}}}};
}

// One that blames the sandbox is no result, and a resumed run asks again.
Json verdict_in(const Json& answer) {
  if (answer["passed"] != Json(true) && answer["passed"] != Json(false)) {
    throw CheckError(fmt::format("the sandbox gave no verdict ({}); check --sandbox-url",
                                 printable(excerpt(answer.dump(), 120))));
  }
  Json verdict = Json::Object{{"passed", answer["passed"]},
                              {"failure_mode", answer["failure_mode"].text_or("verifier_fail")},
                              {"detail", excerpt(answer["detail"].text_or(""), 2000)}};
  if (const Grade grade = grade_verdict({.outcome = verdict}); grade.miss == Miss::infrastructure) {
    throw CheckError(fmt::format("the sandbox reports {} ({}); check the container's log",
                                 grade.benchlocal_mode, printable(excerpt(grade.detail, 200))));
  }
  return verdict;
}

// The sandbox sets each prompt, until it gives a verdict.
struct Dialogue {
  Verifier& verifier;
  ChatRequest request;
  int64_t most_turns;
  Json answer;  // the sandbox's last
  Json state_id = answer["scenario_state_id"];
  Json::Array messages;
  int64_t turns = 0;

  std::optional<ChatRequest> next() {
    if (answer["action"] != Json("next-prompt")) {
      return std::nullopt;
    }
    if (turns >= most_turns) {
      answer = verifier.post("/verify-end", Json::Object{{"scenario_state_id", state_id}});
      return std::nullopt;
    }
    std::ranges::copy(answer["prompt"].items_or_none(), std::back_inserter(messages));
    Json::Object body = request.captured.members();
    body["messages"] = messages;
    if (!answer["tools"].items_or_none().empty()) {
      body["tools"] = answer["tools"];
      request.as_written.clear();
    }
    request.captured = body;
    return request;
  }

  std::optional<ChatRequest> follow(const Reply& reply) {
    messages.push_back(assistant_message(reply, ++turns));
    answer = verifier.post("/verify-turn",
                           Json::Object{{"scenario_state_id", state_id},
                                        {"model_response", completion_of(reply, turns)}});
    return next();
  }
};

bool calls_the_model_itself(const PackFile& pack) {
  return pack.name.starts_with("hermesagent") ||
         pack.header["_architecture"] == Json("single-scoreboard");
}

Json::Object agent_settings(Phrasing phrasing, const ChatRequest& request) {
  phrasing.chat_fit.in_ollama_words = false;  // the agent speaks OpenAI's API
  Json::Object sampling = phrasing.phrase(request).body.members();
  for (const char* ours : {"messages", "tools", "model", "seed", "stream", "stream_options"}) {
    sampling.erase(ours);
  }
  const Json switches = Json(sampling)["chat_template_kwargs"];
  Json::Object settings{{"sampling", sampling},
                        {"enable_thinking", switches["enable_thinking"] == Json(true)},
                        {"thinking_budget", request.max_tokens},
                        {"preserve_reasoning_history", false}};
  if (!phrasing.thinking.empty()) {
    settings["thinking_extra_body"] = phrasing.thinking;
  }
  return settings;
}

}  // namespace

Episode sandbox_episode(Verifier& verifier, const Phrasing& phrasing, const PackFile& pack,
                        const FileScenario& scenario, ChatRequest request) {
  Json::Object fields = scenario.fields.members();
  fields["pack_id"] = pack.name;
  Json::Object question{{"scenario_id", scenario.id()}, {"scenario", fields}};
  if (calls_the_model_itself(pack)) {
    question.merge(verifier.way_to_the_model());
    question.merge(agent_settings(phrasing, request));
  } else if (scenario.fields["raw_scenario"]["kind"] != Json("multiround")) {
    question["messages"] = request.captured["messages"];
    return {.expected = expected_verdict(),
            .opening = std::move(request),
            .conclude = [&verifier, question](const Reply& reply) {
              Json::Object with_reply = question;
              with_reply["response"] = completion_of(reply, 0);
              return verdict_in(verifier.post("/verify", with_reply));
            }};
  }
  const int64_t most_turns = scenario.fields["max_turns"].if_integer().value_or(usual_turns);
  const auto dialogue = std::make_shared<Dialogue>(
      Dialogue{verifier, std::move(request), most_turns, verifier.post("/verify-start", question)});
  return {.expected = expected_verdict(),
          .opening = dialogue->next(),
          .follow = [dialogue](const Reply& reply) { return dialogue->follow(reply); },
          .conclude = [dialogue](const Reply&) { return verdict_in(dialogue->answer); }};
}

}  // namespace quantgate::benchlocal
