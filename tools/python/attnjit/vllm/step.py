"""One step's batch, scheduled once for each spec that its layers have."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from attnjit import Batch, Capacity, Dispatch, Schedule

# Where each token's keys end, given its request and how many of that request's tokens come after it.
KeyEnds = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

_MOST_COPY_BYTES = 512 * 2**20  # vLLM does not set this memory aside.


def room_to_copy(keys: int, k: torch.Tensor) -> int:
    """As a power of 2, so that torch's allocator sees few sizes. A key's K and V take at most 4 bytes a channel."""
    return int(min(1 << (keys - 1).bit_length(), _MOST_COPY_BYTES // (4 * k.shape[-2] * k.shape[-1]))) if keys else 0


def schedule(attention: Dispatch, batch: Batch, q: torch.Tensor, capacity: Capacity) -> Schedule:
    """The workspace lives as long as the step. In a capture it comes from the pool that all graphs share."""
    return attention.schedule(batch, capacity, q.new_empty(attention.workspace_bytes(capacity), dtype=torch.uint8))


class Step:
    """The first layer of a spec schedules, rather than vLLM's builder, so that a CUDA graph holds the schedule."""

    def __init__(self, batch: Batch, requests: int, max_q_len: int, prefill_keys: int = 0) -> None:
        self.batch = batch
        self.requests = requests
        self.max_q_len = max_q_len
        self.prefill_keys = prefill_keys
        self._schedules: dict[Dispatch, tuple[object, Schedule]] = {}

    def places(self, tokens: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The arguments of a `KeyEnds`. For padding, the second is negative."""
        ends: Any = self.batch["q_indptr"][1:]  # type: ignore[index]
        rows = torch.arange(tokens, dtype=torch.int32, device=ends.device)
        owners = torch.searchsorted(ends, rows, right=True).clamp_(max=self.requests - 1)
        return owners, ends[owners] - 1 - rows

    def attend(self, attention: Dispatch, layer: object = None, key_ends: KeyEnds | None = None, **args: Any) -> None:
        first_layer, scheduled = self._schedules.get(attention, (None, None))
        # The same layer again is a new pass over the model, such as a capture after its warm-up.
        if scheduled is None or (layer is not None and layer is first_layer):
            batch = self.batch.copy()
            if key_ends:
                ends = key_ends(*self.places(args["q"].shape[0]))
                batch["key_ranges"] = torch.nn.functional.pad(ends[:, None], (1, 0))
            room = room_to_copy(self.prefill_keys, args["k"])
            capacity = Capacity(self.requests, args["q"].shape[0], self.max_q_len, prefill_keys=room)
            scheduled = schedule(attention, batch, args["q"], capacity)
            self._schedules[attention] = layer, scheduled
        attention.run(scheduled, **args)

    def lengths_changed(self) -> None:
        self._schedules.clear()


class TokenwiseStep(Step):
    """For batch-invariant mode: each token of a causal, paged batch is a request of its own.

    `batch_invariant` fixes the bits of a request, but where vLLM cuts a prompt depends on the rest of the batch and on
    the prefix cache. A token that is always computed alone has the same bits however it arrives.
    """

    TOKENS_AT_ONCE = 512  # Bounds the workspace and the copied page tables.
    BY_TOKEN = ("q", "q_rope", "out", "lse", "selected")

    def attend(self, attention: Dispatch, layer: object = None, key_ends: KeyEnds | None = None, **args: Any) -> None:
        batch: Any = self.batch
        tokens = args["q"].shape[0]
        owners, later_tokens = self.places(tokens)
        rows = torch.arange(tokens + 1, dtype=torch.int32, device=owners.device)
        kv_lens = (batch["kv_lens"][owners] - later_tokens) * (later_tokens >= 0)
        for start in range(0, tokens, self.TOKENS_AT_ONCE):
            count = min(self.TOKENS_AT_ONCE, tokens - start)
            part = slice(start, start + count)
            singles = Batch(
                q_indptr=rows[: count + 1], kv_lens=kv_lens[part], page_table=batch["page_table"][owners[part]]
            )
            own = {name: args[name][part] for name in self.BY_TOKEN if args.get(name) is not None}
            attention.run(schedule(attention, singles, own["q"], Capacity(count, count, 1)), **(args | own))
