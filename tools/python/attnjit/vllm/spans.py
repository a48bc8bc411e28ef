"""Where the image that each token belongs to ends, for models whose images are bidirectional."""

from __future__ import annotations

import numpy as np
import torch
from vllm.utils.torch_utils import async_tensor_h2d
from vllm.v1.attention.backend import CommonAttentionMetadata
from vllm.v1.attention.backends.utils import fill_mm_prefix_query_ranges

from .step import KeyEnds


def to_end_of_span(span_ends: torch.Tensor, kv_lens: torch.Tensor) -> KeyEnds:
    """A token sees as far as its own key, or as the last of its image."""
    return lambda owners, later: torch.maximum(kv_lens[owners] - later, span_ends[: len(owners)] + 1)


class SpanEnds:
    """`tensor` has one position for each token of the step, and -1 outside images. Captured graphs read it."""

    def __init__(self, tokens: int, device: torch.device) -> None:
        self.tensor = torch.full((tokens,), -1, dtype=torch.int32, device=device)
        self._ranges: np.ndarray = np.empty((tokens, 2), dtype=np.int32)
        self._filled = 0

    def update(self, common: CommonAttentionMetadata) -> bool:
        """Returns whether the step has a token of an image."""
        if self._filled:
            self.tensor.fill_(-1)
        self._filled = fill_mm_prefix_query_ranges(
            self._ranges, common.mm_req_doc_ranges, common.query_start_loc_cpu, common.seq_lens_cpu_upper_bound
        )
        if self._filled:
            async_tensor_h2d(self._ranges[: self._filled, 1], out=self.tensor[: self._filled])
        return self._filled > 0
