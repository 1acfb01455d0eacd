"""FlashInfer's attention kernels. It is imported late, since vLLM can be installed without it."""

import functools
import inspect
import itertools
from typing import Any, ClassVar

import torch

from quantgate_adapters.kernel import FP8, Request, UnsupportedError
from quantgate_adapters.reader import Reader


@functools.cache
def workspace(owner: str, device: torch.device) -> torch.Tensor:
    """Kept between calls, as an engine's is. Each kernel has its own, since some need zeros."""
    return torch.zeros(256 << 20, dtype=torch.uint8, device=device)


class FlashInferReader(Reader):
    features: ClassVar[set[str]]

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.workspace = workspace(type(self).__name__, self.q.device)
        self.uniform: bool = request["tokens"] == request["sequences"] * request["queries"]

    def by_block_table(self) -> dict[str, Any]:
        """The arguments that XQA and trtllm-gen share."""
        return {
            "query": self.queries(),
            "kv_cache": self.pages.data,
            "kv_cache_sf": self.pages.scales,
            "kv_layout": self.pages.order,
            "workspace_buffer": self.workspace,
            "block_tables": self.page_table,
            "seq_lens": self.lengths,
            "bmm1_scale": self.request["scale"] * self.k_scale,
            "bmm2_scale": self.v_scale,
            "window_left": self.window_left,
            "sinks": self.sinks,
        }


class Fa2Reader(FlashInferReader):
    """The decode wrapper on tensor cores for one query a sequence, and else the prefill wrapper."""

    features: ClassVar[set[str]] = {"window", "soft_cap", "non_causal", "graph", "far_pages"}

    def __init__(self, request: Request) -> None:
        import flashinfer

        super().__init__(request)
        self.decodes: bool = request["queries"] == 1
        common = {"kv_layout": self.pages.order, "use_cuda_graph": self.in_graph, "backend": "fa2"}

        def fixed(like: torch.Tensor) -> torch.Tensor | None:
            return torch.zeros_like(like.flatten()) if self.in_graph else None

        if self.decodes:
            self.wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(
                self.workspace,
                use_tensor_cores=True,
                paged_kv_indptr_buffer=fixed(self.query_starts),
                paged_kv_indices_buffer=fixed(self.page_table),
                paged_kv_last_page_len_buffer=fixed(self.lengths),
                **common,
            )
        else:
            self.wrapper = flashinfer.BatchPrefillWithPagedKVCacheWrapper(
                self.workspace,
                qo_indptr_buf=fixed(self.query_starts),
                paged_kv_indptr_buf=fixed(self.query_starts),
                paged_kv_indices_buf=fixed(self.page_table),
                paged_kv_last_page_len_buf=fixed(self.lengths),
                **common,
            )

    def plan(self) -> None:
        request, size = self.request, self.request["page_size"]
        counts = (self.lengths + size - 1) // size
        used = torch.arange(self.page_table.shape[1], device=counts.device) < counts[:, None]
        table = (
            torch.nn.functional.pad(counts.cumsum(0), (1, 0)).int(),
            self.page_table[used],
            self.lengths - (counts - 1) * size,
            request["q_heads"],
            request["kv_heads"],
            request["head_size"],
            size,
        )
        options = {
            "sm_scale": request["scale"],
            "window_left": self.window_left,
            "logits_soft_cap": request["soft_cap"],
            "q_data_type": self.q.dtype,
            "kv_data_type": self.pages.data[0].dtype,
        }
        if self.decodes:
            self.wrapper.plan(*table, **options)
        else:
            self.wrapper.plan(self.query_starts, *table, causal=request["causal"], **options)

    def launch(self) -> None:
        self.wrapper.run(
            self.q,
            self.pages.data,
            k_scale=self.k_scale,
            v_scale=self.v_scale,
            kv_cache_sf=self.pages.scales,
            out=self.out,
        )


def causal_mask(query_starts: list[int], most: int) -> torch.Tensor:
    words = 2 * -(-most // 32)
    rows = [
        [((2 << query) - 1) >> 16 * word & 0xFFFF for word in range(words)]
        for start, end in itertools.pairwise(query_starts)
        for query in range(end - start)
    ]
    return torch.tensor(rows, dtype=torch.uint16)


def xqa_takes_ragged_batches() -> bool:
    from flashinfer import decode

    return "q_cu_seq_lens" in inspect.signature(decode.xqa_batch_decode_with_kv_cache).parameters


class XqaReader(FlashInferReader):
    features: ClassVar[set[str]] = {"window", "sinks", "draft_mask", "graph", "far_pages"}

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        if not self.uniform and not xqa_takes_ragged_batches():
            raise UnsupportedError("before FlashInfer 0.6.16, XQA takes drafts of one length only")
        self.mask = request.tensors.get("draft_mask")
        if self.mask is None and request["queries"] > 1:
            self.mask = causal_mask(self.query_starts.tolist(), request["queries"]).to(
                self.q.device
            )
        if self.mask is not None and self.uniform:
            self.mask = self.mask.unflatten(0, (request["sequences"], -1))

    def queries(self) -> torch.Tensor:
        return self.q  # it takes 16 bits, even where it then rounds them

    def launch(self) -> None:
        from flashinfer import decode

        ragged = {} if self.uniform else {"q_cu_seq_lens": self.query_starts}
        decode.xqa_batch_decode_with_kv_cache(
            max_seq_len=self.request["keys"],
            q_len_per_req=self.request["queries"],
            mask=self.mask,
            out=self.out,
            **ragged,
            **self.by_block_table(),
        )


class TrtllmGenReader(FlashInferReader):
    features: ClassVar[set[str]] = {"window", "sinks", "graph", "far_pages"}

    def launch(self) -> None:
        from flashinfer import decode, prefill

        request = self.request
        # With an NVFP4 cache it has only an FP8 output.
        out = torch.empty_like(self.out, dtype=FP8) if self.pages.is_nvfp4 else self.out
        if self.uniform and is_decode(request):
            decode.trtllm_batch_decode_with_kv_cache(
                max_seq_len=request["keys"],
                q_len_per_req=request["queries"],
                backend="trtllm-gen",
                out=out,
                **self.by_block_table(),
            )
        else:
            pages = (self.lengths + request["page_size"] - 1) // request["page_size"]
            prefill.trtllm_batch_context_with_kv_cache(
                max_q_len=request["queries"],
                max_kv_len=request["keys"],
                batch_size=request["sequences"],
                cum_seq_lens_q=self.query_starts,
                cum_seq_lens_kv=torch.nn.functional.pad(pages.cumsum(0), (1, 0)).int(),
                out=out,
                **self.by_block_table(),
            )
        if out is not self.out:
            self.out.copy_(out)


def is_decode(request: Request) -> bool:
    """A speculative step counts as one."""
    return bool(request["queries"] == 1 or "draft_mask" in request.tensors)
