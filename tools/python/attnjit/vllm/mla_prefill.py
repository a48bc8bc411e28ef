"""MLA's prefill, over keys and values that the layer has just expanded from their latents."""

from __future__ import annotations

from typing import Any

import torch
from vllm.model_executor.layers.attention.mla_attention import MLACommonPrefillMetadata
from vllm.v1.attention.backends.mla.prefill.base import MLAPrefillBackend

from attnjit import Batch

from . import NAME
from .forms import Form, Mask
from .kernels import LayerKernels
from .step import Step

NEW_TOKENS, CACHED_TOKENS, MERGE = Form("attention", 0), Form("attention", 0, Mask.TWO_WAY), Form("merge", 0)


class Prefill(MLAPrefillBackend):
    """vLLM lays `lse` out as `[heads, tokens]`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        keys = {
            "heads": self.num_heads,
            "head_dim": self.qk_nope_head_dim + self.qk_rope_head_dim,
            "v_head_dim": self.v_head_dim,
            "dtype": self.vllm_config.model_config.dtype,
            "scale": self.scale,
        }
        self.kernels = LayerKernels(keys)

    @staticmethod
    def get_name() -> str:
        return NAME

    def supports_out(self) -> bool:
        return True

    def prepare_metadata(self, prefill_metadata: MLACommonPrefillMetadata) -> None:
        def step(q_indptr: torch.Tensor, kv_indptr: torch.Tensor, max_q_len: int) -> Step:
            return Step(Batch(q_indptr=q_indptr, kv_indptr=kv_indptr), len(q_indptr) - 1, max_q_len)

        starts, context = prefill_metadata.query_start_loc, prefill_metadata.chunked_context
        self._new_tokens = step(starts, starts, prefill_metadata.max_query_len)
        chunks = context.chunks if context else ()
        self._chunks = [step(chunk.query_start_loc, chunk.cu_seq_lens, chunk.max_query_len) for chunk in chunks]

    def run_prefill_new_tokens(
        self,
        q: torch.Tensor,
        k: torch.Tensor,
        v: torch.Tensor,
        return_softmax_lse: bool,
        out: torch.Tensor | None = None,
        output_scale: None = None,
    ) -> Any:
        out, lse = self._attend(self._new_tokens, NEW_TOKENS, q, k, v, out)
        return (out, lse) if return_softmax_lse else out

    def run_prefill_context_chunk(
        self, chunk: Any, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, out: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        return self._attend(self._chunks[chunk.index], CACHED_TOKENS, q, k, v, out)

    def _attend(
        self, step: Step, form: Form, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, out: torch.Tensor | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        tokens, heads, _ = q.shape
        if out is None:
            out = q.new_empty((tokens, heads, self.v_head_dim))
        lse = q.new_empty((heads, tokens), dtype=torch.float32)
        step.attend(self.kernels.get(form, q.device), q=q, k=k, v=v, out=out, lse=lse.T)
        return out, lse
