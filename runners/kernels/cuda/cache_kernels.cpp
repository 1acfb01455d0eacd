#include <array>

#include "runners/kernels/cuda/cache_bodies.hpp"
#include "runners/kernels/cuda/kernels.hpp"

namespace quantgate::cuda {
namespace {

// Slots or pages, counted from the start of the pool.
template <class Index>
std::vector<Index> moved_on(const Tensor& tensor, size_t by) {
  std::vector<Index> indices = tensor.as<Index>();
  for (Index& index : indices) {
    index += index < 0 ? 0 : static_cast<Index>(by);
  }
  return indices;
}

// A request's tensors, in the device's memory.
class Uploaded {
 public:
  Uploaded(const Device& device, const Message& request)
      : request_(request),
        global_scales_(device.upload(
            std::array{request.floats("k_scale", 1)[0], request.floats("v_scale", 1)[0]})),
        bytes_before_(request.pages_before() * request.tensor("cache").bytes.size() /
                      request.size("pages")) {
    const size_t first = request.pages_before();
    for (const auto& [name, tensor] : request.tensors) {
      if (name == "cache") {
        buffers_[name] = device.zeros(tensor.bytes.size(), bytes_before_);
        device.write(buffers_[name], std::as_bytes(std::span(tensor.bytes)));
      } else if (name == "slots") {
        buffers_[name] =
            device.upload(moved_on<int64_t>(tensor, first * request.size("page_size")));
      } else if (name == "page_table") {
        buffers_[name] = device.upload(moved_on<int32_t>(tensor, first));
      } else if (!name.starts_with("capture.")) {
        buffers_[name] = device.upload(tensor.bytes);
      }
    }
  }

  const Buffer& operator[](const std::string& name) const { return buffers_.at(name); }

  // Null if the request has no such tensor.
  template <class T>
  T* get(const std::string& name) const {
    return buffers_.contains(name) ? buffers_.at(name).as<T>() : nullptr;
  }

  Pages pages(Code code) const {
    const Json layout = request_.field("layout");
    return {get<uint8_t>("cache") - bytes_before_,
            global_scales_.as<float>(),
            code,
            layout.at("order").text() == "HND",
            layout.at("v_scales_swizzled").boolean(),
            request_.size("page_size"),
            request_.size("kv_heads"),
            request_.size("head_size")};
  }

 private:
  const Message& request_;
  Buffer global_scales_;
  size_t bytes_before_;
  std::map<std::string, Buffer> buffers_;
};

Tensors read_back(const Device& device, const Message& request, const Uploaded& memory,
                  const char* name) {
  const Tensor& given = request.tensor(name);
  return {{name, {given.dtype, given.shape, device.read(memory[name])}}};
}

Tensors write(Device& device, Code code, const Message& request) {
  const Uploaded memory(device, request);
  const Pages pages = memory.pages(code);
  device.run(
      WriteGroup{pages, memory.get<Bf16>("k"), memory.get<Bf16>("v"), memory.get<int64_t>("slots")},
      2 * request.size("tokens") * pages.heads * pages.groups());
  return read_back(device, request, memory, "cache");
}

Tensors attend(Device& device, Code code, const Message& request) {
  const Uploaded memory(device, request);
  const AttendRow body{memory.pages(code),
                       memory.get<Bf16>("q"),
                       memory.get<int32_t>("query_starts"),
                       memory.get<int32_t>("lengths"),
                       memory.get<int32_t>("page_table"),
                       memory.get<float>("sinks"),
                       memory.get<uint16_t>("draft_mask"),
                       memory.get<Bf16>("out"),
                       request.size("q_heads"),
                       request.tensor("page_table").shape.at(1),
                       request.has("draft_mask") ? request.tensor("draft_mask").shape.at(1) : 0,
                       request.size("window"),
                       request.number("scale"),
                       request.number("soft_cap"),
                       request.field("causal").boolean()};
  std::function<void()> launch = [&] { device.run(body, request.size("tokens") * body.q_heads); };
  if (request.has("capture.q")) {
    const auto load = [&](const std::string& prefix) {
      for (const std::string name : {"q", "cache", "lengths", "page_table"}) {
        device.write(memory[name], std::as_bytes(std::span(request.tensor(prefix + name).bytes)));
      }
      device.write(memory["out"], std::as_bytes(std::span(request.tensor("out").bytes)));
    };
    load("capture.");
    launch = device.capture(launch);
    launch();
    load("");
  }
  launch();
  return read_back(device, request, memory, "out");
}

}  // namespace

std::vector<Kernel> cache_kernels(Device& device) {
  std::vector<Kernel> kernels;
  const auto add = [&](const char* format, Code code, const char* name,
                       const Json::Object& layout) {
    const Json::Object common{
        {"layout", layout},
        {"shapes",
         Json::Object{{"head_size", Json::Object{{"max", largest_head}, {"multiple_of", 64}}}}}};
    Json::Object writer = declare(device, "kv-write", format, name);
    writer.insert(common.begin(), common.end());
    writer["features"] = Json::Array{"some_slots", "negative_slots", "far_pages"};
    kernels.push_back(
        {writer, [&device, code](const Message& request) { return write(device, code, request); }});

    Json::Object reader = declare(device, "attention", format, name);
    reader.insert(common.begin(), common.end());
    reader.insert({{"features", Json::Array{"window", "soft_cap", "sinks", "non_causal",
                                            "draft_mask", "graph", "far_pages"}},
                   {"ignores_nan_padding", true},
                   {"takes_output", true}});
    kernels.push_back({reader, [&device, code](const Message& request) {
                         return attend(device, code, request);
                       }});
  };
  add("nvfp4", Code::e2m1, "linear", {});
  add("nvfp4", Code::e2m1, "swizzled", {{"v_scales_swizzled", true}});
  add("nvfp4", Code::e2m1, "swizzled-hnd", {{"v_scales_swizzled", true}, {"order", "HND"}});
  add("fp8", Code::e4m3, "linear", {});
  add("fp8-e5m2", Code::e5m2, "linear", {});
  return kernels;
}

}  // namespace quantgate::cuda
