// Which scale does the reader use in each place? V's show when each query attends to one key. K's
// show in the logits, beside a page of keys that are zero.

#include "probes/attention/scale_map.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "probes/common/scale_route.hpp"
#include "probes/probe_list.hpp"

namespace quantgate {
namespace {

std::vector<float> as_floats(const std::vector<double>& values) {
  return {values.begin(), values.end()};
}

class Routes {
 public:
  Routes(KernelBackend& backend, const ReaderConventions& conventions, const CacheFiller& fill,
         const PagedShape& shape)
      : backend_(backend),
        conventions_(conventions),
        format_(conventions.cache.encoding.block),
        fill_(fill),
        shape_(shape),
        grid_(ScaleGrid::of(shape.flat(), format_.group_size)) {}

  ScaleRoute of(Side side) const {
    return {std::string(name_of(side)),
            grid_,
            format_.group_size,
            shape_.page_size,
            [this, side](const std::vector<float>& scales) {
              return side == Side::v ? read_v(scales) : read_k(scales);
            },
            [this, side](Random& random, const ScaleRoute::Undo& undo) {
              return try_gaussian(side, random, undo);
            }};
  }

 private:
  PagedAttention blank(size_t pages) const {
    return {
        .cache = {conventions_.cache, {pages, shape_.page_size, shape_.heads, shape_.head_size}},
        .q_heads = shape_.heads,
        .query_format = conventions_.activations};
  }

  // Each key is a row of random signs, and each query is its key. Groups start with the peak, so
  // that K's scales are all equal. Half of the shapes go as a prefill, and half as decodes.
  PagedAttention one_hot(std::vector<float>& k) const {
    PagedAttention call = blank(2);
    const size_t tokens = shape_.slots();
    const bool prefill = shape_.heads == 1 || shape_.heads == 4;
    call.sequences.assign(prefill ? 1 : tokens, {prefill ? tokens : 1, tokens, {0, 1}});
    const float half = std::abs(format_.peak()) / 2;
    call.scale = 2 / half;
    Random random(0, "signs");
    call.q.resize(shape_.values());
    k.resize(shape_.values());
    for (size_t i = 0; i < k.size(); ++i) {
      const bool first = i % format_.group_size == 0;
      call.q[i] = first ? 0 : static_cast<float>(random.next() % 2) * 2 - 1;
      k[i] = first ? format_.peak() : call.q[i] * half;
    }
    return call;
  }

  // Each group also has a zero, at a place that tells whose it is.
  std::vector<float> read_v(const std::vector<float>& scales) const {
    const auto zero_of = [&](size_t cell) {
      return cell * format_.group_size + 1 + cell / grid_.groups % 13;
    };
    KeysAndValues values{{}, values_with(format_, scales)};
    for (size_t cell = 0; cell < scales.size(); ++cell) {
      values.v[zero_of(cell)] = 0;
    }
    PagedAttention call = one_hot(values.k);
    fill_(call, values);
    const std::vector<float> output = run_ungrouped(backend_, conventions_, call);
    std::vector<float> found = scales_of(format_, output);
    for (size_t cell = 0; cell < found.size(); ++cell) {
      found[cell] = std::abs(output[zero_of(cell)]) > std::abs(found[cell] * format_.peak()) / 16
                        ? ScaleRoute::wrong_elements
                        : found[cell];
    }
    return found;
  }

  // The channel of V that shows a token's weight. Groups start with the peak here too.
  size_t channel_of(size_t token) const { return token + token / (format_.group_size - 1) + 1; }

  // One query for each page, group and gain. Logits are negative, so a large scale cannot drown the
  // others; the fine gain reads the small scales, and the coarse one the large.
  std::vector<float> read_k(const std::vector<float>& scales) const {
    constexpr std::array gains = {2.0F, 0.25F};
    const size_t page_size = shape_.page_size;
    const size_t size = shape_.head_size;
    PagedAttention call = blank(3);
    KeysAndValues values{values_with(format_, scales),
                         std::vector<float>(call.cache.shape.values())};
    values.k.resize(values.v.size());
    const float peak = format_.peak();
    for (size_t row = 0; row < values.v.size() / size; ++row) {
      const size_t slot = row / shape_.heads;
      values.v[row * size + channel_of(slot < grid_.tokens ? slot % page_size : page_size)] = peak;
      for (size_t c = 0; c < size; c += format_.group_size) {
        values.v[row * size + c] = peak;
      }
    }
    fill_(call, values);

    call.scale = 1 / (std::abs(peak) * static_cast<double>(format_.group_size));
    call.q.resize(2 * grid_.groups * gains.size() * call.row_values());
    for (size_t query = 0; query < call.q.size() / call.row_values(); ++query) {
      call.sequences.push_back({1, 2 * page_size, {query / gains.size() / grid_.groups, 2}});
      for (size_t head = 0; head < shape_.heads; ++head) {
        const size_t group = query / gains.size() % grid_.groups;
        std::fill_n(&call.q[query * call.row_values() + head * size + group * format_.group_size],
                    format_.group_size, -std::copysign(gains[query % gains.size()], peak));
      }
    }
    const std::vector<float> output = run_ungrouped(backend_, conventions_, call);

    std::vector<float> found(grid_.cells());
    for (size_t cell = 0; cell < found.size(); ++cell) {
      const ScaleCell at = grid_.cell(cell);
      const auto read = [&](size_t gain) {
        const size_t query = (at.token / page_size * grid_.groups + at.group) * gains.size() + gain;
        const float* weights = &output[query * call.row_values() + at.head * size];
        return std::log(weights[channel_of(page_size)] / static_cast<float>(page_size) /
                        weights[channel_of(at.token % page_size)]) /
               gains[gain];
      };
      found[cell] = read(1) > 3 ? read(1) : read(0);
    }
    return found;
  }

  // V's own values come back through one-hot attention. K's show only in an ordinary call.
  RouteResults try_gaussian(Side side, Random& random, const ScaleRoute::Undo& undo) const {
    KeysAndValues values;
    PagedAttention call = one_hot(values.k);
    values.v = draw(random, shape_.values());
    if (side == Side::k) {
      values = draw_operands(call, Input::gaussian, random);
      call.scale = 1 / std::sqrt(shape_.head_size);
    }
    write_cache(call, values);
    RouteResults results{as_floats(reference_output(unquantized(call, values), Precision::float64)),
                         as_floats(reference_output(call, Precision::float64))};
    fill_(call, values);
    results.as_is = run_ungrouped(backend_, conventions_, call);
    call.cache.store(side, undo(call.cache.load(side)));
    results.undone = run_ungrouped(backend_, conventions_, call);
    return results;
  }

  KernelBackend& backend_;
  const ReaderConventions& conventions_;
  const BlockFormat& format_;
  const CacheFiller& fill_;
  PagedShape shape_;
  ScaleGrid grid_;
};

void observe(Trials& trials) {
  trace_scales_through_attention(trials, trials.backend.reader(trials.format), write_cache);
}

}  // namespace

void trace_scales_through_attention(Trials& trials, const ReaderConventions& conventions,
                                    const CacheFiller& fill) {
  RouteTracer tracer(trials);
  std::vector<PagedShape> shapes = scale_map_shapes(trials.full);
  if (const auto& variant = conventions.variant) {
    const PagedShape own{2, variant->page_size, 2, variant->head_size};
    std::erase_if(shapes, [&](const PagedShape& one) { return describe(one) == describe(own); });
    shapes.insert(shapes.begin(), own);
  }
  for (const PagedShape& shape : shapes) {
    const Routes routes(trials.backend, conventions, fill, shape);
    for (const Side side : {Side::v, Side::k}) {
      if (side == Side::k && conventions.fp8_pipeline) {
        trials.skip(describe(side, shape), "K's scales cannot be read through an FP8 output");
      } else {
        tracer.trace(describe(side, shape), routes.of(side));
      }
    }
  }
}

ProbeKind attention_scale_map() {
  return {"attention/scale-map",
          "Every scale is read from where the reader declares",
          scale_map_reach("the reader"),
          observe,
          judge_scale_maps,
          Needs::group_scales};
}

}  // namespace quantgate
