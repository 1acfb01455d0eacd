#include "tests/support/fake_server.hpp"

#include <httplib.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "tests/support/process.hpp"

namespace quantgate::test {
namespace {

constexpr size_t most_pings = 1200;
constexpr size_t most_endless_turns = 100'000;
constexpr size_t paced_words = 24;

int64_t tokens_in(const std::string& text) {
  return static_cast<int64_t>(words_of(text).size());
}

std::unique_ptr<httplib::Server> make_server(const std::string& certificate) {
  if (certificate.empty()) {
    return std::make_unique<httplib::Server>();
  }
  return std::make_unique<httplib::SSLServer>(certificate.c_str(), certificate.c_str());
}

}  // namespace

struct FakeServer::State {
  Faults faults;
  Engine engine;
  std::unique_ptr<httplib::Server> server;
  std::thread listener;
  int port = 0;
  std::atomic<size_t> chat_requests = 0;
  std::atomic<bool> stopped = false;

  std::mutex mutex;  // guards the rest
  std::condition_variable slot_freed;
  std::condition_variable arrived;
  std::map<size_t, Question> in_flight;
  std::map<std::string, std::vector<std::string>> cached;  // prompts, by salt
  std::map<std::string, std::vector<std::string>> evicted;
  std::string previous;
  std::string aborted;
  Totals totals;

  static size_t shared_with(const std::vector<std::string>& prompts, const std::string& prompt) {
    size_t longest = 0;
    for (const std::string& old : prompts) {
      const auto end = std::mismatch(old.begin(), old.end(), prompt.begin(), prompt.end());
      longest = std::max<size_t>(longest, end.first - old.begin());
    }
    return longest;
  }

  void read_cache(Question& question) {
    const std::string salt = question.body["cache_salt"].text_or("");
    const std::string text = question.earlier + question.prompt;
    const size_t longest = shared_with(cached[salt], text);
    cached[salt].push_back(text);
    if (engine.caches && question.body["cache_prompt"] != Json(false)) {
      question.cached_tokens =
          tokens_in(text.substr(0, longest)) / engine.block_size * engine.block_size;
      question.was_evicted = shared_with(evicted[salt], text) > longest;
    }
  }

  // A request that overflows the pool counts as preempted, and empties the prefix cache.
  void take_room(Question& question) {
    int64_t used = 0;
    for (const auto& [number, other] : in_flight) {
      used += number <= question.number ? other.tokens + tokens_in(other.prompt) : 0;
    }
    question.pool_share = static_cast<double>(used) / static_cast<double>(engine.pool_tokens);
    if (question.pool_share > 1) {
      ++totals.preemptions;
      for (const auto& [salt, prompts] : std::exchange(cached, {})) {
        evicted[salt].insert(evicted[salt].end(), prompts.begin(), prompts.end());
      }
    }
  }

  Question admit(const Json& body) {
    Question question = question_in(body);
    question.number = chat_requests++;
    question.tokens = prompt_tokens_of(engine, question);
    std::unique_lock lock(mutex);
    slot_freed.wait(lock, [&] { return in_flight.size() < engine.slots; });
    in_flight[question.number] = question;
    arrived.notify_all();
    question.previous = std::exchange(previous, question.prompt);
    question.aborted = std::exchange(aborted, "");
    std::map<size_t, std::string> beside;
    for (const auto end = std::chrono::steady_clock::now() + engine.gathering;;
         arrived.wait_until(lock, end)) {
      for (const auto& [number, other] : in_flight) {
        beside[number] = other.prompt;
      }
      if (std::chrono::steady_clock::now() >= end) {
        break;
      }
    }
    beside.erase(question.number);
    for (const auto& [number, prompt] : beside) {
      question.others.push_back(prompt);
    }
    read_cache(question);
    take_room(question);
    return question;
  }

  void release(const Question& question, const Answer& answer, bool whole) {
    const Totals own = totals_of(engine, question, answer);
    const std::scoped_lock lock(mutex);
    if (in_flight.erase(question.number) == 0) {
      return;
    }
    aborted = whole ? aborted : question.prompt;
    totals.tokens += own.tokens;
    totals.cache_hits += own.cache_hits;
    totals.drafts += own.drafts;
    for (size_t i = 0; i < own.accepted_at.size(); ++i) {
      totals.accepted_at[i] += own.accepted_at[i];
    }
    slot_freed.notify_all();
  }

  void stream(const Question& question, const Answer& answer, httplib::DataSink& sink) {
    const auto write = [&](const std::string& bytes) {
      return !stopped && (bytes.empty() || sink.write(bytes.data(), bytes.size()));
    };
    for (size_t i = 0; answer.hang && i < most_pings && write(": ping\n\n"); ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
    const std::vector<std::string> events = text_events(engine, question, answer);
    const size_t all = events.size() * (answer.endless ? most_endless_turns : 1);
    size_t sent = 0;
    for (; sent < all; ++sent) {
      std::this_thread::sleep_for(sent < paced_words ? engine.step : std::chrono::milliseconds(0));
      if (!write(events[sent % events.size()])) {
        break;
      }
    }
    release(question, answer, sent == all);
    write(closing_events(engine, question, answer));
  }

  void answer(const httplib::Request& request, httplib::Response& response) {
    const Question question = admit(Json::parse(request.body));
    Answer answer = healthy_answer(question);
    if (faults.answer) {
      faults.answer(question, answer);
    }
    if (const std::optional<std::string> refusal = refusal_of(engine, question)) {
      release(question, {}, true);
      response.status = 400;
      response.set_content(Json(Json::Object{{"error", *refusal}}).dump(), "application/json");
    } else if (question.body["stream"] != Json(true) && !answer.hang) {
      release(question, answer, true);
      response.set_content(whole_response(engine, question, answer), "application/json");
    } else {
      response.set_chunked_content_provider(
          "text/event-stream",
          [this, question, answer](size_t, httplib::DataSink& sink) {
            stream(question, answer, sink);
            sink.done();
            return true;
          },
          [this, question](bool) { release(question, {}, false); });
    }
  }

  void handle(const httplib::Request& request, httplib::Response& response) {
    // Asked as a proxy, it answers for the server behind it.
    const std::string path =
        request.path.substr(request.path.starts_with("http://") ? request.path.find('/', 7) : 0);
    const RawRequest raw{path,
                         request.get_header_value("Authorization"),
                         request.body,
                         {request.headers.begin(), request.headers.end()},
                         request.remote_port};
    if (const auto planted = faults.response ? faults.response(raw) : std::nullopt) {
      response.status = planted->status;
      response.set_content(planted->body, planted->content_type);
      response.headers.insert(planted->headers.begin(), planted->headers.end());
    } else if (path == "/v1/chat/completions" || path == "/v1/completions") {
      answer(request, response);
    } else {
      const std::scoped_lock lock(mutex);
      const std::optional<std::string> page = page_of(engine, totals, path);
      response.status = page ? 200 : 404;
      response.set_content(page.value_or(""), "application/json");
    }
  }
};

FakeServer::FakeServer(Faults faults, Engine engine, const std::string& certificate)
    : state_(std::make_unique<State>()) {
  state_->faults = std::move(faults);
  state_->engine = std::move(engine);
  state_->server = make_server(certificate);
  httplib::Server& server = *state_->server;
  const auto handle = [this](const auto& request, auto& response) {
    state_->handle(request, response);
  };
  server.Get(".*", handle)
      .Post(".*", handle)
      .set_tcp_nodelay(true)
      .set_keep_alive_max_count(10'000);
  server.new_task_queue = [] { return new httplib::ThreadPool(56); };
  int listening = -1;
  server.set_socket_options([&listening](int socket) { listening = socket; });
  state_->port = state_->engine.port;
  if (state_->port == 0 || !server.bind_to_port("127.0.0.1", state_->port)) {
    state_->port = server.bind_to_any_port("127.0.0.1");
  }
  listen(listening, 128);  // the library's backlog of 5 would hold up a burst for a second
  state_->listener = std::thread([&server] { server.listen_after_bind(); });
  wait_until([&server] { return server.is_running(); }, "the fake server listens");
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

void FakeServer::alter(const std::function<void(Totals&)>& change) {
  const std::scoped_lock lock(state_->mutex);
  change(state_->totals);
}

void FakeServer::stop() {
  if (!state_->stopped.exchange(true)) {
    state_->server->stop();
  }
}

}  // namespace quantgate::test
