#pragma once

#include "probes/common/trials.hpp"

// Each kind of probe, by the folder that holds it.
namespace quantgate {

// writer/
ProbeKind writer_codes();
ProbeKind writer_global_scale();
ProbeKind writer_slots();
ProbeKind writer_shapes();
ProbeKind writer_repeat();

// attention/
ProbeKind attention_output();
ProbeKind attention_softmax_scale();
ProbeKind attention_codes();
ProbeKind attention_global_scale();
ProbeKind attention_heads();
ProbeKind attention_padding();
ProbeKind attention_mask();
ProbeKind attention_scale_map();
ProbeKind attention_soft_cap();
ProbeKind attention_sinks();
ProbeKind attention_range();
ProbeKind attention_accumulation();
ProbeKind attention_repeat();
ProbeKind attention_graph();
ProbeKind attention_accuracy();
ProbeKind pair_scale_map();
ProbeKind pair_accuracy();

// quantizer/
ProbeKind quantizer_codes();
ProbeKind quantizer_global_scale();
ProbeKind quantizer_scale_map();
ProbeKind quantizer_accuracy();

// weights/
ProbeKind gemm_codes();
ProbeKind gemm_global_scale();
ProbeKind gemm_scale_map();
ProbeKind gemm_accumulation();
ProbeKind gemm_repeat();
ProbeKind gemm_accuracy();
ProbeKind moe_routing();
ProbeKind moe_activation();
ProbeKind moe_experts();
ProbeKind moe_repeat();
ProbeKind moe_accuracy();

}  // namespace quantgate
