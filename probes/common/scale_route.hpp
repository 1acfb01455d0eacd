#pragma once

#include <functional>
#include <string>
#include <vector>

#include "probes/common/scale_map.hpp"
#include "probes/common/trials.hpp"

// Recovering a scale map through any kernel: a writer's bytes, attention, or a GEMM.
namespace quantgate {

// What Gaussian data comes out as.
struct RouteResults {
  std::vector<float> unquantized;
  std::vector<float> floor;  // by the reference
  std::vector<float> as_is;
  std::vector<float> undone;
};

struct ScaleRoute {
  std::string owner;  // "K", "V" or "weight"
  ScaleGrid grid;     // for weights, the rows are the tokens
  size_t group_size;
  size_t page_size;  // 0 for weights

  // Gives each cell its scale, and returns the scale that the kernel then has in that cell; or
  // `wrong_elements`, where it can tell that the kernel has another cell's elements too.
  static constexpr float wrong_elements = -1;
  std::function<std::vector<float>(const std::vector<float>& scales)> read;

  // `undo` moves stored scales to where the kernel's map says that they belong.
  using Undo = std::function<Quantized(Quantized)>;
  std::function<RouteResults(Random&, const Undo& undo)> try_gaussian;
};

// Runs one case for each route. Only the first faulty map is kept whole, and priced.
class RouteTracer {
 public:
  explicit RouteTracer(Trials& trials) : trials_(trials) {}

  void trace(const std::string& name, const ScaleRoute& route);

 private:
  Trials& trials_;
  bool found_fault_ = false;
};

// The parts of such a case.
Json::Object map_to_json(const ScaleMap& map, const std::string& owner, size_t group_size,
                         size_t page_size);
Json cost_to_json(const RouteResults& results);
Quantized undo(const ScaleMap& map, Quantized stored);

Judgement judge_scale_maps(const Cases& cases);

// Values that every writer gives these scales, and the scales that such values show.
std::vector<float> values_with(const BlockFormat& format, const std::vector<float>& scales);
std::vector<float> scales_of(const BlockFormat& format, const std::vector<float>& values);

// `route` is "the writer" or the like.
std::string scale_map_reach(std::string_view route);

// KV heads 1, 2, 4 and 8 at head sizes 128, 64 and 256, on two pages of several sizes.
std::vector<PagedShape> scale_map_shapes(bool full);
std::string describe(const PagedShape& shape);
std::string describe(Side side, const PagedShape& shape);

}  // namespace quantgate
