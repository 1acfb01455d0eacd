#include "core/safetensors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "core/errors.hpp"
#include "core/json.hpp"
#include "core/text.hpp"

namespace quantgate {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view metadata_key = "__metadata__";
constexpr size_t max_axes = 16;
constexpr size_t max_entry_bytes = size_t{16} << 20;

std::vector<size_t> sizes_of(const Json& json) {
  std::vector<size_t> sizes;
  for (const Json& size : json.items()) {
    if (size.integer() < 0 || sizes.size() == max_axes) {
      throw DataError(fmt::format("it has a negative size, or over {} axes", max_axes));
    }
    sizes.push_back(size.integer());
  }
  return sizes;
}

TensorEntry read_entry(const Json& json, size_t data_size) {
  TensorEntry entry{json.at("dtype").text(), sizes_of(json.at("shape"))};
  const std::vector<size_t> offsets = sizes_of(json.at("data_offsets"));
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    throw DataError("its data_offsets are not a start and an end");
  }
  if (offsets[1] > data_size) {
    throw DataError(
        fmt::format("it ends at byte {} of {}, so the file is truncated", offsets[1], data_size));
  }
  entry.offset = offsets[0];
  entry.size = offsets[1] - offsets[0];
  size_t bits = dtype_bits(entry.dtype);
  if (bits == 0) {
    throw DataError(fmt::format("there is no dtype '{}'", excerpt(entry.dtype, 40)));
  }
  bool overflow = false;
  for (const size_t size : entry.shape) {
    overflow = __builtin_mul_overflow(bits, size, &bits) || overflow;
  }
  if (overflow || bits % 8 != 0 || bits / 8 != entry.size) {
    throw DataError(fmt::format("{} {} is not the {} bytes that its offsets span", entry.dtype,
                                describe(entry.shape), entry.size));
  }
  return entry;
}

void require_exact_cover(std::vector<std::pair<size_t, size_t>> spans, size_t data_size) {
  std::ranges::sort(spans);
  spans.emplace_back(data_size, 0);
  size_t end = 0;
  for (const auto& [offset, size] : spans) {
    if (offset != end) {
      throw DataError(offset < end
                          ? fmt::format("two tensors overlap at byte {}", offset)
                          : fmt::format("bytes {} to {} belong to no tensor", end, offset));
    }
    end += size;
  }
}

}  // namespace

size_t dtype_bits(std::string_view dtype) {
  static const std::map<std::string_view, size_t> bits = {
      {"F4", 4},      {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"BOOL", 8},        {"U8", 8},
      {"I8", 8},      {"F8_E4M3", 8}, {"F8_E5M2", 8}, {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8},
      {"F8_E8M0", 8}, {"U16", 16},    {"I16", 16},    {"F16", 16},        {"BF16", 16},
      {"U32", 32},    {"I32", 32},    {"F32", 32},    {"U64", 64},        {"I64", 64},
      {"F64", 64},    {"C64", 64}};
  const auto found = bits.find(dtype);
  return found == bits.end() ? 0 : found->second;
}

size_t element_count(const TensorShape& shape) {
  size_t count = 1;
  for (const size_t size : shape) {
    count *= size;
  }
  return count;
}

std::string describe(const TensorShape& shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

size_t safetensors_header_size(std::span<const uint8_t> start, size_t file_size) {
  if (start.size() < safetensors_prefix) {
    throw DataError(
        fmt::format("it has only {}, so it is truncated", count_of(file_size, "byte", "bytes")));
  }
  uint64_t size = 0;
  std::memcpy(&size, start.data(), sizeof size);
  if (size > max_safetensors_header) {
    throw DataError(fmt::format("its header claims {} bytes, and the format's limit is {}", size,
                                max_safetensors_header));
  }
  if (size > file_size - safetensors_prefix) {
    throw DataError(fmt::format("its header claims {} bytes of a file of {}, so it is truncated",
                                size, file_size));
  }
  return size;
}

TensorMetadata read_safetensors_header(
    std::string_view header, size_t data_size,
    const std::function<void(const std::string& name, TensorEntry)>& visit) {
  TensorMetadata metadata;
  std::vector<std::pair<size_t, size_t>> spans;
  for_each_json_member(header, [&](const std::string& name, std::string_view text) {
    std::optional<TensorEntry> entry;
    try {
      if (text.size() > max_entry_bytes) {
        throw DataError(fmt::format("it is over {} MiB", max_entry_bytes >> 20));
      }
      if (const Json value = Json::parse(text); name != metadata_key) {
        entry = read_entry(value, data_size);
      } else if (value.is_object()) {
        for (const auto& [key, member] : value.members()) {
          metadata[key] = member.text_or("");
        }
      }
    } catch (const DataError& error) {
      throw DataError(
          fmt::format("the header's entry for {} is wrong: {}", excerpt(name, 120), error.what()));
    }
    if (entry) {
      spans.emplace_back(entry->offset, entry->size);
      visit(name, std::move(*entry));
    }
  });
  require_exact_cover(std::move(spans), data_size);
  return metadata;
}

std::string to_safetensors(const Tensors& tensors, const TensorMetadata& metadata) {
  // The widest types go first, so that every tensor is aligned to its own.
  std::vector<const Tensors::value_type*> order;
  for (const auto& named : tensors) {
    order.push_back(&named);
  }
  std::ranges::stable_sort(order, std::greater(),
                           [](const auto* named) { return dtype_bits(named->second.dtype); });
  Json::Object entries;
  if (!metadata.empty()) {
    entries[std::string(metadata_key)] = metadata;
  }
  size_t end = 0;
  for (const auto* named : order) {
    const auto& [dtype, shape, bytes] = named->second;
    entries[named->first] = Json::Object{
        {"dtype", dtype}, {"shape", shape}, {"data_offsets", std::vector{end, end + bytes.size()}}};
    end += bytes.size();
  }
  std::string header = Json(entries).dump();
  header.resize((header.size() + 7) / 8 * 8, ' ');
  const uint64_t size = header.size();
  std::string file(reinterpret_cast<const char*>(&size), sizeof size);
  file.reserve(file.size() + size + end);
  file += header;
  for (const auto* named : order) {
    const std::vector<uint8_t>& bytes = named->second.bytes;
    file.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  return file;
}

Tensors from_safetensors(std::string_view file, TensorMetadata* metadata) {
  const std::span bytes(reinterpret_cast<const uint8_t*>(file.data()), file.size());
  const size_t header_size = safetensors_header_size(bytes, bytes.size());
  const auto data = bytes.subspan(safetensors_prefix + header_size);
  std::map<std::string, TensorEntry> entries;
  TensorMetadata found = read_safetensors_header(
      file.substr(safetensors_prefix, header_size), data.size(),
      [&](const std::string& name, TensorEntry entry) { entries[name] = std::move(entry); });
  if (metadata != nullptr) {
    *metadata = std::move(found);
  }
  Tensors tensors;
  for (const auto& [name, entry] : entries) {
    tensors[name] = Tensor::of(entry.dtype, entry.shape, data.subspan(entry.offset, entry.size));
  }
  return tensors;
}

}  // namespace quantgate
