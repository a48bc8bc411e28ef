"""What dense and MLA layers have in common: how the batch of a cache group becomes a step."""

from __future__ import annotations

from dataclasses import dataclass

from vllm import envs
from vllm.config import VllmConfig
from vllm.distributed import get_dcp_group
from vllm.v1.attention.backend import CommonAttentionMetadata
from vllm.v1.kv_cache_interface import AttentionSpec

from attnjit import Batch, UnsupportedError

from .forms import Form, Mask, Shard
from .step import KeyEnds, Step, TokenwiseStep


@dataclass
class Work:
    step: Step
    form: Form
    key_ends: KeyEnds | None = None  # For a form with ranges.


class Group:
    """Layers that share page tables. Encoders have none, and attend to the keys that come with the queries."""

    def __init__(self, cache: AttentionSpec, config: VllmConfig, paged: bool = True) -> None:
        parallel = config.parallel_config
        self.page_size: int = cache.block_size if paged else 0
        self.shard = Shard()
        if paged and cache.dcp_sharded and parallel.decode_context_parallel_size > 1:
            gpus = get_dcp_group()
            self.shard = Shard(gpus.rank_in_group, gpus.world_size, parallel.cp_kv_cache_interleave_size)
        self._invariant: bool = envs.VLLM_BATCH_INVARIANT

    def form(self, mask: Mask) -> Form:
        return Form("attention", self.page_size, mask, self.shard)

    def forms(self, causal: bool, two_way: bool) -> list[Form]:
        """All that `work` can give."""
        wanted = {Mask.CAUSAL: causal, Mask.SHARDED: causal and self.shard.gpus > 1, Mask.TWO_WAY: two_way}
        return [self.form(mask) for mask, needed in wanted.items() if needed]

    def work(self, common: CommonAttentionMetadata, requests: int, max_q_len: int) -> Work:
        """For the first `requests` of the batch. It only slices vLLM's own buffers, which a graph can keep reading."""
        if not isinstance(common.causal, bool):
            raise UnsupportedError("attnjit does not serve batches in which only some requests are causal")
        mask = Mask.CAUSAL if common.causal and self.page_size else Mask.TWO_WAY
        q_indptr = common.query_start_loc[: requests + 1]
        if not self.page_size:
            return Work(Step(Batch(q_indptr=q_indptr, kv_indptr=q_indptr), requests, max_q_len), self.form(mask))

        kv_lens, table = common.seq_lens[:requests], common.block_table_tensor[:requests]
        kind, key_ends = Step, None
        several_tokens = mask is Mask.CAUSAL and max_q_len > 1
        if self.shard.gpus > 1:
            whole_lens, kv_lens = kv_lens, common.dcp_local_seq_lens[:requests]
            if several_tokens:
                mask, key_ends = Mask.SHARDED, lambda owners, later: self.shard.share_of(whole_lens[owners] - later)
        elif self._invariant and several_tokens:
            kind, table = TokenwiseStep, table[:, : common.max_seq_len // self.page_size + 1]
        batch = Batch(q_indptr=q_indptr, kv_lens=kv_lens, page_table=table)
        # Most steps go on with one prompt, and start others. Those with more keys than that run with no copy.
        prefill_keys = common.max_seq_len + common.num_actual_tokens if max_q_len > 1 else 0
        return Work(kind(batch, requests, max_q_len, prefill_keys), self.form(mask), key_ends)
