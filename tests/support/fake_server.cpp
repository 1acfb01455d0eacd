#include "tests/support/fake_server.hpp"

#include <httplib.h>

#include <atomic>
#include <thread>

#include "tests/support/process.hpp"

namespace quantgate::test {
namespace {

using Object = Json::Object;

constexpr size_t most_pings = 1200;
constexpr size_t most_endless_turns = 100'000;

std::string event(const Object& fields) {
  return "data: " + Json(fields).dump() + "\n\n";
}

std::string choice_event(const Object& choice) {
  return event({{"choices", Json::Array{choice}}});
}

std::string word_events(const std::string& text, const char* field, const Answer& answer) {
  std::string events;
  for (size_t start = 0; start < text.size();) {
    const std::string word = text.substr(start, text.find(' ', start + 1) - start);
    Object choice{{"delta", Object{{field, word}}}};
    if (answer.logprobs) {
      const auto rival = answer.rival.find(word);
      const Json::Array top = {
          Object{{"token", word}, {"logprob", -0.7}},
          Object{{"token", rival == answer.rival.end() ? "other" : rival->second},
                 {"logprob", -0.7 - answer.lead}}};
      choice["logprobs"] =
          Object{{"content", Json::Array{Object{{"token", word}, {"top_logprobs", top}}}}};
    }
    events += choice_event(choice);
    start += word.size();
  }
  return events;
}

Answer healthy_answer(const Question& question) {
  Answer answer{.content = "Here is a short answer.",
                .prompt_tokens = 20 + question.prompt.size() / 4,
                .logprobs = !question.body["logprobs"].is_null()};
  if (!question.needle().empty()) {
    answer.content = "The code is " + question.needle() + ".";
  } else if (!question.is_greedy()) {
    answer.content = "Here is sample " + question.body.at("seed").dump() + ".";
  }
  return answer;
}

void stream(const Answer& answer, httplib::DataSink& sink, const std::atomic<bool>& stopped) {
  const auto write = [&](const std::string& bytes) {
    return !stopped && (bytes.empty() || sink.write(bytes.data(), bytes.size()));
  };
  for (size_t i = 0; answer.hang && i < most_pings && write(": ping\n\n"); ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  const std::string text = word_events(answer.reasoning, "reasoning_content", answer) +
                           word_events(answer.content, "content", answer);
  for (size_t turn = 1; write(text) && answer.endless && turn < most_endless_turns; ++turn) {
  }
  if (!answer.finish_reason.empty()) {
    write(choice_event({{"delta", Object{}}, {"finish_reason", answer.finish_reason}}) +
          event({{"choices", Json::Array{}},
                 {"usage", Object{{"prompt_tokens", answer.prompt_tokens}}}}) +
          "data: [DONE]\n\n");
  }
}

}  // namespace

std::string Question::needle() const {
  const std::string_view lead = "The secret code is ";
  const size_t at = prompt.find(lead);
  return at == std::string::npos ? "" : prompt.substr(at + lead.size(), 5);
}

struct FakeServer::State {
  Faults faults;
  httplib::Server server;
  std::thread listener;
  int port = 0;
  std::atomic<size_t> chat_requests = 0;
  std::atomic<bool> stopped = false;

  void answer(const httplib::Request& request, httplib::Response& response) {
    const Json body = Json::parse(request.body);
    const Question question{body.at("messages").items().at(0).at("content").text(), body,
                            chat_requests++};
    Answer answer = healthy_answer(question);
    if (faults.answer) {
      faults.answer(question, answer);
    }
    response.set_chunked_content_provider("text/event-stream",
                                          [this, answer](size_t, httplib::DataSink& sink) {
                                            stream(answer, sink, stopped);
                                            sink.done();
                                            return true;
                                          });
  }

  void handle(const httplib::Request& request, httplib::Response& response) {
    const RawRequest raw{request.path, request.get_header_value("Authorization"), request.body};
    if (const auto planted = faults.response ? faults.response(raw) : std::nullopt) {
      response.status = planted->status;
      response.set_content(planted->body, planted->content_type);
      response.headers.insert(planted->headers.begin(), planted->headers.end());
    } else if (request.path == "/v1/chat/completions") {
      answer(request, response);
    } else if (request.path == "/v1/models") {
      response.set_content(R"({"data":[{"id":"tiny","max_model_len":8192}]})", "application/json");
    } else {
      response.status = 404;
    }
  }
};

FakeServer::FakeServer(Faults faults) : state_(std::make_unique<State>()) {
  state_->faults = std::move(faults);
  const auto handle = [this](const auto& request, auto& response) {
    state_->handle(request, response);
  };
  state_->server.Get(".*", handle).Post(".*", handle);
  state_->port = state_->server.bind_to_any_port("127.0.0.1");
  state_->listener = std::thread([this] { state_->server.listen_after_bind(); });
  wait_until([this] { return state_->server.is_running(); }, "the fake server listens");
}

FakeServer::~FakeServer() {
  stop();
  state_->listener.join();
}

std::string FakeServer::host_and_port() const {
  return "127.0.0.1:" + std::to_string(state_->port);
}

size_t FakeServer::chat_requests() const {
  return state_->chat_requests;
}

void FakeServer::stop() {
  if (!state_->stopped.exchange(true)) {
    state_->server.stop();
  }
}

}  // namespace quantgate::test
