#pragma once

#include "core/json.hpp"
#include "core/safetensors.hpp"

namespace quantgate {

// Kernel calls, as reports/assets/reproduce_kernel.py makes them again.
struct CallListing {
  Json::Object runner;  // what to load or start
  Json::Array calls;
  Tensors tensors;
};

// A backend whose calls a script can make.
class Transcriber {
 public:
  virtual ~Transcriber() = default;

  // Until this is given null again, calls are written down and not run.
  void transcribe_into(CallListing* transcript) { transcript_ = transcript; }

 protected:
  CallListing* transcript() const { return transcript_; }

 private:
  CallListing* transcript_ = nullptr;
};

}  // namespace quantgate
