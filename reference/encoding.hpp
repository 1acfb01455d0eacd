#pragma once

#include <cstdint>
#include <span>

#include "reference/block_format.hpp"
#include "reference/global_scales.hpp"

namespace quantgate {

// Where 4-bit element i of a group lies.
enum class Nibbles {
  even_low,   // in byte i / 2, the even one in the low nibble: NVIDIA
  even_high,  // the same, the other way round
  halves,     // the group's first half in the low nibbles, its second in the high ones: ggml
};

enum class Packing {
  planes,       // all the elements, then all the scales
  ggml_blocks,  // see ggml_blocks.hpp
};

// Where a group's parts lie in a tensor's bytes.
struct GroupPlace {
  size_t scale;
  size_t elements;
};

// The value of each of an element type's codes, in code order.
std::span<const float> values_of(Element element);

// A number format as one library stores it.
struct Encoding {
  BlockFormat block;
  Packing packing = Packing::planes;
  Nibbles nibbles = Nibbles::even_low;
  GlobalScope global_scope = GlobalScope::none;
  GlobalSense global_sense = GlobalSense::multiplies;

  // Of one group.
  size_t scale_bytes() const;
  size_t element_bytes() const { return block.group_size * bits_of(block.element) / 8; }
  size_t group_bytes() const { return scale_bytes() + element_bytes(); }

  // Values are rounded to the nearest code, which changes none that quantize() gave.
  void store_scale(float scale, uint8_t* bytes) const;
  void store_elements(std::span<const float> elements, uint8_t* bytes) const;
  float load_scale(const uint8_t* bytes) const;
  void load_elements(const uint8_t* bytes, std::span<const float> values_of_codes,
                     std::span<float> elements) const;

  // Whole tensors, of which place_of(group) says where each group lies.
  template <class PlaceOf>
  void store(const Quantized& quantized, std::span<uint8_t> bytes, PlaceOf place_of) const {
    const std::span elements(quantized.elements);
    for (size_t group = 0; group < quantized.scales.size(); ++group) {
      const GroupPlace place = place_of(group);
      store_scale(quantized.scales[group], bytes.data() + place.scale);
      store_elements(elements.subspan(group * block.group_size, block.group_size),
                     &bytes[place.elements]);
    }
  }

  template <class PlaceOf>
  Quantized load(size_t groups, std::span<const uint8_t> bytes, PlaceOf place_of) const {
    Quantized quantized{std::vector<float>(groups), std::vector<float>(groups * block.group_size)};
    const std::span elements(quantized.elements);
    const std::span<const float> values_of_codes = values_of(block.element);
    for (size_t group = 0; group < groups; ++group) {
      const GroupPlace place = place_of(group);
      quantized.scales[group] = block.has_scales() ? load_scale(bytes.data() + place.scale) : 1;
      load_elements(&bytes[place.elements], values_of_codes,
                    elements.subspan(group * block.group_size, block.group_size));
    }
    return quantized;
  }
};

}  // namespace quantgate
