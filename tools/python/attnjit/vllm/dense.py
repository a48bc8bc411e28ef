"""One layer of dense attention: its cache write, and its attention."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from vllm import envs
from vllm.config import VllmConfig, get_current_vllm_config
from vllm.distributed import get_dcp_group
from vllm.model_executor.layers.attention import Attention
from vllm.v1.attention.backend import AttentionImpl, AttentionType
from vllm.v1.attention.ops.dcp import cp_lse_ag_out_rs, dcp_a2a_lse_reduce

from attnjit import Dispatch, UnsupportedError

from . import caches, fp8_queries
from .builder import ENCODERS, Metadata
from .forms import Form, Mask
from .group import Work
from .kernels import LayerKernels
from .spans import to_end_of_span


class Dense(AttentionImpl[Metadata]):
    can_return_lse_for_decode = True
    supports_dcp = True
    supports_mtp_with_cp_non_trivial_interleave_size = True

    def __init__(
        self,
        num_heads: int,
        head_size: int,
        scale: float,
        num_kv_heads: int,
        alibi_slopes: Sequence[float] | None = None,
        sliding_window: int | None = None,
        kv_cache_dtype: str = "auto",
        logits_soft_cap: float | None = None,
        attn_type: str = AttentionType.DECODER,
        kv_sharing_target_layer_name: str | None = None,
        sinks: torch.Tensor | None = None,
    ) -> None:
        # vLLM reads these.
        self.num_heads, self.num_kv_heads, self.head_size, self.scale = num_heads, num_kv_heads, head_size, scale
        self.kv_cache_dtype = kv_cache_dtype

        self._paged = attn_type not in ENCODERS
        self._has_scales = caches.takes_layer_scales(kv_cache_dtype)
        keys = {
            "heads": num_heads,
            "kv_heads": num_kv_heads,
            "head_dim": head_size,
            "dtype": torch.get_default_dtype(),
            **caches.spec_keys(kv_cache_dtype if self._paged else "auto"),
            "scale": scale,
            "softcap": logits_soft_cap or None,
            "sinks": sinks is not None,
            "position_encoding": None if alibi_slopes is None else "alibi",
            "batch_invariant": envs.VLLM_BATCH_INVARIANT,
        }
        self._kernels = LayerKernels(keys, sliding_window)
        self._needs_positions = alibi_slopes is not None or sliding_window is not None
        self._learned_sinks = sinks
        self._per_head: dict[str, torch.Tensor] = {}
        if alibi_slopes is not None:
            self._per_head["alibi_slopes"] = torch.as_tensor(alibi_slopes, dtype=torch.float32)
        self._fp8_prefill: Form | None = None
        self._kv_view_cache: tuple[Any, ...] | None = None  # vLLM clears it by this name, to free the cache.
        all_to_all = get_current_vllm_config().parallel_config.dcp_comm_backend == "a2a"
        self._join_shards = dcp_a2a_lse_reduce if all_to_all else cp_lse_ag_out_rs

    def process_weights_after_loading(self, act_dtype: torch.dtype) -> None:
        if self._learned_sinks is not None:  # In place when weights are loaded again, since graphs hold the address.
            sinks = self._learned_sinks.detach().float()
            self._per_head.setdefault("sinks", sinks).copy_(sinks)

    def start_loading(self, layer: Attention, forms: Sequence[Form], config: VllmConfig, device: torch.device) -> None:
        self._kernels.keys["v_head_dim"] = layer.head_size_v
        forms, usual = list(forms), forms[0]
        if usual.shard.gpus > 1 and self._needs_positions:
            raise UnsupportedError(
                "attnjit serves neither a window nor ALiBi over keys that context parallelism shards"
            )
        if self._paged and layer.kv_sharing_target_layer_name is None:
            forms.append(Form("append", usual.page_size))
        if usual.mask is Mask.CAUSAL and fp8_queries.can_gain(layer, config, device):
            self._fp8_prefill = usual
            forms.append(usual._replace(fp8_queries=True))
        for form in forms:
            self._kernels.start_loading(form, device)

    def _caches(self, layer: Attention, cache: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, dict[str, Any]]:
        """K, V and their scales."""
        if self._kv_view_cache is None or self._kv_view_cache[0] is not cache:
            views = caches.dense_views(self.kv_cache_dtype, cache, self.head_size, layer.head_size_v)
            self._kv_view_cache = (cache, *views)
        _, k, v, block_scales = self._kv_view_cache
        if self._has_scales:
            return k, v, {"k_scale": layer._k_scale.view(-1), "v_scale": layer._v_scale.view(-1)}
        return k, v, dict(block_scales)

    def do_kv_cache_update(
        self,
        layer: Attention,
        key: torch.Tensor,
        value: torch.Tensor,
        kv_cache: torch.Tensor,
        slot_mapping: torch.Tensor,
    ) -> None:
        if not self._paged or not kv_cache.numel():
            return
        k, v, scales = self._caches(layer, kv_cache)
        if (count := slot_mapping.shape[0]) != key.shape[0]:
            key, value = key[:count], value[:count]
        append = self._kernels.get(Form("append", k.shape[1]), k.device)
        append.append({}, k=key, v=value, k_cache=k, v_cache=v, slots=slot_mapping, **scales)

    def forward(
        self,
        layer: Attention,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        kv_cache: torch.Tensor,
        attn_metadata: Metadata | None,
        output: torch.Tensor,
        output_scale: torch.Tensor | None = None,
        output_block_scale: torch.Tensor | None = None,
    ) -> torch.Tensor:
        if output_scale is not None or output_block_scale is not None:
            raise UnsupportedError("attnjit does not quantise its output")
        if attn_metadata is None:  # vLLM is measuring memory.
            return output.zero_()
        work = attn_metadata.work
        step, form, key_ends = work.step, work.form, work.key_ends
        k, v, args = self._caches(layer, kv_cache) if self._paged else (key, value, {})
        args.update(self._per_head, k=k, v=v)

        if (span_ends := attn_metadata.mm_prefix_range_tensor) is not None:
            form, key_ends = form._replace(mask=Mask.SPANS), to_end_of_span(span_ends, step.batch["kv_lens"])
        elif step.max_q_len >= fp8_queries.LEAST_TOKENS and form == self._fp8_prefill:
            form = form._replace(fp8_queries=True)
            args["q_scale"] = layer._q_scale.view(-1)
            query = fp8_queries.quantise(query, args["q_scale"])

        attention = self._kernels.get(form, query.device)
        if form.shard.gpus > 1:
            return output.copy_(self._attend_in_shards(attention, work, query, args))
        step.attend(attention, self, key_ends, q=query, out=output, **args)
        return output

    def _attend_in_shards(self, attention: Dispatch, work: Work, query: torch.Tensor, args: dict[str, Any]) -> Any:
        """All GPUs' heads attend to this one's keys, and the results are joined by their `lse`."""
        gpus, (rank, count, _) = get_dcp_group(), work.form.shard
        q = gpus.all_gather(query.contiguous(), dim=1)
        out = q.new_empty((*q.shape[:2], args["v"].shape[-1]), dtype=self._kernels.keys["dtype"])
        lse = q.new_empty(q.shape[:2], dtype=torch.float32)
        if "sinks" in args:  # A sink counts once, on the GPU that owns its head.
            others = (rank * self.num_heads, (count - 1 - rank) * self.num_heads)
            args["sinks"] = torch.nn.functional.pad(args["sinks"], others, value=-torch.inf)
        work.step.attend(attention, self, work.key_ends, q=q, out=out, lse=lse, **args)
        return self._join_shards(out, lse, gpus)
