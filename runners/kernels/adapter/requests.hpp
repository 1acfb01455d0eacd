#pragma once

#include <string>
#include <variant>

#include "runners/kernels/adapter/message.hpp"
#include "runners/kernels/backend.hpp"

// A call as a request of the adapter protocol, and back. `dtype` is that of its values.
namespace quantgate {

Message to_request(const PagedWrite& call, const std::string& dtype);
Message to_request(const PagedAttention& call, const std::string& dtype);
Message to_request(const GraphReplay& call, const std::string& dtype);
Message to_request(const Quantization& call, const std::string& dtype);
Message to_request(const Gemm& call, const std::string& dtype);
Message to_request(const Moe& call, const std::string& dtype);
Message to_request(const GroupedGemm& call, const std::string& dtype);
Message to_request(const LatentAttention& call, const std::string& dtype);
Message to_request(const DeltaRule& call, const std::string& dtype);

// As the tensors NAME.elements, NAME.scales and NAME.global, where the format has them.
void put_weights(Message& message, const std::string& name, const Weights& weights);

// Fills `weights`, which has their shape, from the `index`th of `count` stacked matrices.
void take_weights(const Message& message, const std::string& name, Weights& weights,
                  size_t index = 0, size_t count = 1);

using KernelCall = std::variant<PagedWrite, PagedAttention, GraphReplay, Quantization, Gemm, Moe,
                                GroupedGemm, LatentAttention, DeltaRule>;

// Throws DataError unless the call is whole, and safe to hand to a kernel.
KernelCall call_of(const Message& request);
DeltaRule delta_rule_of(const Message& request);  // or std::invalid_argument

}  // namespace quantgate
