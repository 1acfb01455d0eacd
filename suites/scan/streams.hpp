#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "suites/scan/deltas.hpp"
#include "suites/scan/transcripts.hpp"

namespace quantgate::capture {

// Joins chunks into replies. Streams may follow each other, or be interleaved where they have ids.
class Streams {
 public:
  Streams(std::function<std::string()> new_number, TakeTranscript take)
      : new_number_(std::move(new_number)), take_(std::move(take)) {}

  // False if they are a whole reply, and no end of a stream.
  bool are_pieces(const std::vector<Delta>& deltas) const;

  // `is_sse`: a [DONE] will tell where the stream ends. Throws DataError.
  void add(const Delta& delta, bool is_sse);

  // Marks the stream that was under way. False if none was.
  bool break_off(const std::string& problem);

  void mark_done();
  void close_finished();
  void close_all();

 private:
  using Key = std::pair<std::string, int64_t>;  // the id and the choice
  struct Stream {
    Key key;
    Transcript transcript;
    size_t chunks = 0;
  };

  size_t open(const Key& key);
  size_t join_lone_chunks();
  void close(size_t order);
  Stream remove(size_t order);

  std::function<std::string()> new_number_;
  TakeTranscript take_;
  std::map<size_t, Stream> streams_;  // by the order in which they began, from 1
  std::map<Key, size_t> order_of_;
  std::set<size_t> finished_;  // kept a while, since chunks may follow the finish_reason
  size_t begun_ = 0;
  size_t latest_ = 0;
  size_t dones_owed_ = 0;
};

}  // namespace quantgate::capture
