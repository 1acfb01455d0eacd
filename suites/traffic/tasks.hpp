#pragma once

#include "core/random.hpp"
#include "runners/endpoint/dialect.hpp"
#include "runners/endpoint/request.hpp"
#include "suites/traffic/shape.hpp"

// For each shape, a question that any capable model answers in one way.
namespace quantgate::traffic {

struct PosedTask {
  ChatRequest request;  // with no budget, seed or cache group yet
  Json::Object expected;
  int64_t answer_tokens = 0;  // enough for a right answer
};

// `earlier` are the turns so far: opening_of() the same shape and draw, and any that followed.
PosedTask question_of(const Shape& shape, Random draw, const Json::Array& earlier,
                      const Dialect& dialect);

// The system prompt and the notes, where it has them.
Json::Array opening_of(const Shape& shape, Random draw, const Dialect& dialect);

// A turn for the model to answer before the question: the same kind of call, or else small talk.
ChatRequest small_talk(const Shape& shape, Random draw, const Json::Array& earlier);

// Adds that turn and its reply, with a result for each call.
void add_turn(Json::Array& earlier, const ChatRequest& asked, const Reply& reply);

}  // namespace quantgate::traffic
