#include "runners/endpoint/refusal.hpp"

#include <re2/re2.h>

#include "runners/endpoint/batch.hpp"

namespace quantgate {

bool is_refusal_of_length(const CheckError& why) {
  // In the words of vLLM, SGLang, llama.cpp, TensorRT-LLM and OpenAI, and in plain ones.
  static const RE2 words(R"((?i)context[ _](length|size|window)|maximum (model|allowed) length|)"
                         R"(exceeds? .{0,20}max_(num_tokens|seq_len|input_len|model_len)|)"
                         R"((prompt|input) (is )?too long|context is full)");
  return dynamic_cast<const RequestRefused*>(&why) != nullptr &&
         RE2::PartialMatch(why.what(), words);
}

}  // namespace quantgate
