#pragma once

#include "runners/kernels/backend.hpp"
#include "runners/kernels/ggml/graph.hpp"

// Each operation as llama.cpp builds it. They return the result's tensor.
namespace quantgate {

GgmlGraph::Tensor build_write(GgmlGraph& graph, const CacheWrite& write);
GgmlGraph::Tensor build_attention(GgmlGraph& graph, const PagedAttention& call);
GgmlGraph::Tensor build_gemm(GgmlGraph& graph, const Gemm& call);
GgmlGraph::Tensor build_grouped_gemm(GgmlGraph& graph, const GroupedGemm& call);
GgmlGraph::Tensor build_moe(GgmlGraph& graph, const Moe& call);

}  // namespace quantgate
