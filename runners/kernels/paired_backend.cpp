#include "runners/kernels/paired_backend.hpp"

#include "runners/kernels/forwarding_backend.hpp"

namespace quantgate {
namespace {

class PairedBackend : public ForwardingBackend {
 public:
  PairedBackend(std::unique_ptr<KernelBackend> writer, std::unique_ptr<KernelBackend> rest)
      : ForwardingBackend(std::move(rest)), writer_(std::move(writer)) {}

  // An adapter lists its kernels as OPERATION/FORMATS. Only those in use are kept.
  Settings describe() const override {
    Settings settings = real().describe();
    std::erase_if(settings, [](const auto& entry) { return entry.first.starts_with("kv-write/"); });
    for (const auto& [name, setting] : writer_->describe()) {
      if (name == "backend") {
        settings["writer"] = {setting.value, "--writer"};
      } else if (name.starts_with("kv-write/")) {
        settings[name] = setting;
      } else if (name.find('/') == std::string::npos) {
        settings["writer_" + name] = setting;
      }
    }
    return settings;
  }

  CacheFormat writer(std::string_view format) override { return writer_->writer(format); }
  bool writes_far_pages(std::string_view format) override {
    return writer_->writes_far_pages(format);
  }
  std::vector<uint8_t> write_pages(const PagedWrite& call) override {
    return writer_->write_pages(call);
  }

 private:
  std::unique_ptr<KernelBackend> writer_;
};

}  // namespace

std::unique_ptr<KernelBackend> paired(std::unique_ptr<KernelBackend> writer,
                                      std::unique_ptr<KernelBackend> rest) {
  return std::make_unique<PairedBackend>(std::move(writer), std::move(rest));
}

}  // namespace quantgate
