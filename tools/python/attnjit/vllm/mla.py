"""One MLA layer: its cache write, absorbed attention for short requests, and expanded attention for prompts."""

from __future__ import annotations

from typing import Any

import torch
from vllm import envs
from vllm.config import get_current_vllm_config
from vllm.model_executor.layers.attention.mla_attention import MLAAttention, MLACommonImpl
from vllm.v1.attention.backends.mla.prefill.registry import MLAPrefillBackendEnum

from attnjit import Batch, UnsupportedError

from . import NAME, caches
from .forms import Form
from .kernels import LayerKernels
from .mla_builder import MlaMetadata
from .mla_prefill import MERGE


def _claim_prefill() -> None:
    """vLLM chooses MLA's prefill back end apart from the other, just after it has made this layer."""
    config, own = get_current_vllm_config().attention_config, MLAPrefillBackendEnum[NAME]
    if config.mla_prefill_backend not in (None, own):
        raise UnsupportedError(f"{NAME} does MLA's prefill itself; leave mla_prefill_backend out")
    if config.use_prefill_query_quantization:
        raise UnsupportedError(f"{NAME} runs MLA's prefill in 16 bits; leave use_prefill_query_quantization out")
    config.mla_prefill_backend = own


class Mla(MLACommonImpl[MlaMetadata]):
    can_return_lse_for_decode = True
    supports_dcp = True
    supports_pcp = False
    supports_mtp_with_cp_non_trivial_interleave_size = True

    def __init__(self, **args: Any) -> None:
        super().__init__(**args)
        _claim_prefill()
        self.supports_quant_query_input = False
        keys = {
            "heads": self.num_heads,
            "kv_heads": 1,
            "head_dim": self.head_size,
            "v_head_dim": self.kv_lora_rank,
            "shared_kv": True,
            "dtype": torch.get_default_dtype(),
            **caches.spec_keys(self.kv_cache_dtype),
            "scale": self.scale,
            "batch_invariant": envs.VLLM_BATCH_INVARIANT,
        }
        self.kernels = LayerKernels(keys, args["sliding_window"])

    def _lists(self, tokens: int) -> dict[str, torch.Tensor]:
        """Of a sparse layer."""
        return {}

    def do_kv_cache_update(
        self,
        kv_c_normed: torch.Tensor,
        k_pe: torch.Tensor,
        kv_cache: torch.Tensor,
        slot_mapping: torch.Tensor,
        kv_cache_dtype: str,
        k_scale: torch.Tensor,
        skip_scale: bool = False,  # A hint that the scale is 1.
    ) -> None:
        if not kv_cache.numel():
            return
        cache, scales = caches.latent_views(self.kv_cache_dtype, kv_cache, k_scale)
        slots = slot_mapping.flatten()
        latent, k_rope = kv_c_normed[: len(slots)], k_pe[: len(slots)].flatten(1)
        append = self.kernels.get(Form("mla_append", cache.shape[1]), cache.device)
        append.mla_append({}, latent=latent, k_rope=k_rope, cache=cache, slots=slots, **scales)

    def forward_mqa(
        self,
        q: torch.Tensor | tuple[torch.Tensor, torch.Tensor],
        kv_c_and_k_pe_cache: torch.Tensor,
        attn_metadata: MlaMetadata,
        layer: MLAAttention,
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        work = attn_metadata.absorbed
        assert work is not None
        query, q_rope = q if isinstance(q, tuple) else (q, None)
        cache, scales = caches.latent_views(self.kv_cache_dtype, kv_c_and_k_pe_cache, layer._k_scale)
        rows = query.shape[:2]
        out = query.new_empty((*rows, self.kv_lora_rank))
        lse = query.new_empty(rows, dtype=torch.float32) if self.need_to_return_lse_for_decode else None
        attention = self.kernels.get(work.form, query.device)
        more = scales | self._lists(len(query))
        work.step.attend(attention, self, work.key_ends, q=query, q_rope=q_rope, k=cache, out=out, lse=lse, **more)
        return out, lse

    def forward_mha(
        self,
        q: torch.Tensor,
        kv_c_normed: torch.Tensor,
        k_pe: torch.Tensor,
        kv_c_and_k_pe_cache: torch.Tensor,
        attn_metadata: MlaMetadata,
        k_scale: torch.Tensor,
        output: torch.Tensor,
        output_scale: None = None,
    ) -> None:
        """Attends to the new tokens, and then merges in the cached ones, as many at a time as vLLM has room for."""
        if self.dcp_world_size > 1:  # vLLM collects the cached latents from all GPUs, and calls our `Prefill`.
            super().forward_mha(q, kv_c_normed, k_pe, kv_c_and_k_pe_cache, attn_metadata, k_scale, output)
            return
        prefill = attn_metadata.prefill
        backend, context = prefill.prefill_backend, prefill.chunked_context
        out = output.view(-1, self.num_heads, self.v_head_dim)
        _, lse = backend.run_prefill_new_tokens(q, *self._expand(kv_c_normed, k_pe), True, out)
        if context is None:
            return

        cache, scales = caches.latent_views(self.kv_cache_dtype, kv_c_and_k_pe_cache, k_scale)
        gather = self.kernels.get(Form("mla_gather", cache.shape[1]), q.device)
        merge = backend.kernels.get(MERGE, q.device)
        for chunk in context.chunks:
            requests, tokens = chunk.request_slice, chunk.token_slice
            batch = Batch(page_table=prefill.block_table[requests], kv_lens=context.context_lens[requests])
            rows = context.workspace[: chunk.num_context_tokens]
            gather.mla_gather(batch, cache=cache, out=rows, offsets=chunk.cu_seq_lens, starts=chunk.starts, **scales)
            k, v = self._expand(rows[:, : self.kv_lora_rank], rows[:, None, self.kv_lora_rank :])
            part, part_lse = backend.run_prefill_context_chunk(chunk, q[tokens], k, v)
            so_far = out[tokens], lse.T[tokens]
            merge.merge([so_far, (part, part_lse.T)], out=so_far[0], lse=so_far[1])

    def _expand(self, latent: torch.Tensor, k_rope: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        projected = self.kv_b_proj(latent)[0].unflatten(-1, (self.num_heads, -1))
        k_nope, v = projected.split((self.qk_nope_head_dim, self.v_head_dim), -1)
        return self._concat_k_nope_k_pe(k_nope, k_rope), v
