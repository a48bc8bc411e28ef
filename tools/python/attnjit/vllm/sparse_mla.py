"""Sparse MLA. vLLM's indexer lists each token's keys, and every request attends to those latents as they are cached."""

from __future__ import annotations

from typing import Any

import torch
from vllm.config import VllmConfig
from vllm.v1.attention.backend import AttentionCGSupport, AttentionMetadataBuilder, CommonAttentionMetadata
from vllm.v1.kv_cache_interface import AttentionSpec

from .forms import Form
from .group import Group
from .kernels import finish_loading
from .mla import Mla
from .mla_builder import MlaMetadata


class SparseMla(Mla):
    is_sparse = True
    supports_dense_mha_prefill = False

    def __init__(self, topk_indices_buffer: torch.Tensor, index_group_builder: Any = None, **args: Any) -> None:
        """Index groups share the turning of positions into slots, which the kernels here have no need of."""
        super().__init__(**args)
        self.topk_indices_buffer = topk_indices_buffer
        self.kernels.keys["select"] = {"count": topk_indices_buffer.shape[-1]}

    def record_logical_topk_ready(self) -> None:
        """The lists are read on the stream that wrote them."""

    def _lists(self, tokens: int) -> dict[str, torch.Tensor]:
        return {"selected": self.topk_indices_buffer[:tokens, None]}


class SparseBuilder(AttentionMetadataBuilder[MlaMetadata]):
    supports_draft_decode_metadata_update = True

    def __init__(
        self, kv_cache_spec: AttentionSpec, layer_names: list[str], vllm_config: VllmConfig, device: torch.device
    ) -> None:
        super().__init__(kv_cache_spec, layer_names, vllm_config, device)
        self._group = Group(kv_cache_spec, vllm_config)
        for name in layer_names:
            for form in (*self._group.forms(causal=True, two_way=False), Form("mla_append", self._group.page_size)):
                vllm_config.compilation_config.static_forward_context[name].impl.kernels.start_loading(form, device)

    @classmethod
    def get_cudagraph_support(cls, vllm_config: VllmConfig, kv_cache_spec: AttentionSpec) -> AttentionCGSupport:
        finish_loading()
        return AttentionCGSupport.ALWAYS

    def build(
        self, common_prefix_len: int, common_attn_metadata: CommonAttentionMetadata, fast_build: bool = False
    ) -> MlaMetadata:
        common = common_attn_metadata
        return MlaMetadata(
            num_reqs=common.num_reqs,
            max_query_len=common.max_query_len,
            max_seq_len=common.max_seq_len,
            num_actual_tokens=common.num_actual_tokens,
            query_start_loc=common.query_start_loc,
            slot_mapping=common.slot_mapping,
            num_decodes=common.num_reqs,
            num_decode_tokens=common.num_actual_tokens,
            num_prefills=0,
            absorbed=self._group.work(common, common.num_reqs, common.max_query_len),
        )

    def update_draft_decode_metadata(self, metadata: MlaMetadata) -> None:
        if metadata.absorbed:
            metadata.absorbed.step.lengths_changed()
