"""A workload's tensors for race.py, and the float64 check of a result."""

from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import torch
from race_masks import pattern_of


@dataclass(frozen=True)
class Workload:
    """An entry of `attnjit bench --list --json`."""

    name: str
    operation: str
    spec: dict[str, Any]
    requests: list[list[int]]
    parts: list[int] = field(default_factory=list)  # The lengths of its twin whose name ends in "-ragged".

    @property
    def comparable(self) -> bool:
        """Whether it keeps to what other libraries offer too."""
        spec = self.spec
        if self.name.startswith("mask-"):
            return not self.name.endswith("-survey")
        special = spec["mask"]["custom"] or any(map(spec.get, ("shared_kv", "select", "mask_mod", "batch_invariant")))
        plain = spec["kv_dtype"] == "bf16" and spec["position_encoding"]["type"] != "rope"
        return self.operation == "attention" and plain and not special


class Inputs:
    """Random Q, K and V. The keys come both contiguous and, if the spec has pages, on shuffled pages."""

    def __init__(self, workload: Workload, device: str) -> None:
        spec = self.spec = workload.spec
        self.heads, self.kv_heads, self.dim = spec["heads"], spec["kv_heads"], spec["head_dim"]
        self.causal, self.window, self.softcap = spec["mask"]["causal"], spec["mask"]["window"], spec["softcap"]
        self.q_lens, self.kv_lens = (list(column) for column in zip(*workload.requests, strict=True))
        self.uniform = len(set(self.q_lens)) == 1 and len(set(self.kv_lens)) == 1

        self.q = torch.randn(sum(self.q_lens), self.heads, self.dim, dtype=torch.bfloat16, device=device)
        self.k, self.v = self.q.new_empty(2, sum(self.kv_lens), self.kv_heads, self.dim).normal_()
        self.q_indptr, self.kv_indptr = self.offsets(self.q_lens), self.offsets(self.kv_lens)
        self.sinks = 5 * torch.rand(self.heads, device=device) if spec["sinks"] else None
        self.slopes = None
        if spec["position_encoding"]["type"] == "alibi":
            self.slopes = torch.exp2(-8 * torch.arange(1, self.heads + 1, device=device) / self.heads)
        self.pattern = pattern_of(workload.name, spec, self.kv_lens[0], workload.parts, device)
        self.bias = None
        if spec["bias"]:
            self.bias = self.q.new_empty(len(self.q_lens), self.heads, max(self.q_lens), max(self.kv_lens)).normal_()
        self.page_size = spec["page_size"]
        if self.page_size:
            self._scatter_over_pages()

    def ints(self, values: list[int]) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.int32, device=self.q.device)

    def offsets(self, sizes: list[int]) -> torch.Tensor:
        return self.ints(list(accumulate(sizes, initial=0)))

    def _scatter_over_pages(self) -> None:
        self.page_counts = [-(-length // self.page_size) for length in self.kv_lens]
        order = torch.randperm(sum(self.page_counts))
        pages = order.split(self.page_counts)
        rows = (order[:, None] * self.page_size + torch.arange(self.page_size)).split(self.page_counts)
        slots = torch.cat([own.flatten()[:length] for own, length in zip(rows, self.kv_lens, strict=True)])
        self.page_indices = order.to(self.q.device, torch.int32)
        self.page_table = torch.nn.utils.rnn.pad_sequence(pages, batch_first=True).to(self.q.device, torch.int32)
        caches = self.q.new_zeros(2, len(order) * self.page_size, self.kv_heads, self.dim)
        slots = slots.to(self.q.device)
        caches[0, slots], caches[1, slots] = self.k, self.v
        self.k_pages, self.v_pages = caches.unflatten(1, (-1, self.page_size))

    def batched(self) -> tuple[torch.Tensor, ...]:
        """Q, K and V of a uniform batch as `[requests, tokens, heads, dim]`."""
        return tuple(x.unflatten(0, (len(self.q_lens), -1)) for x in (self.q, self.k, self.v))

    def _visible(self, position: int, kv_len: int) -> range:
        """But for the pattern."""
        return range(max(position + 1 - self.window, 0) if self.window else 0, position + 1 if self.causal else kv_len)

    def flops(self) -> int:
        lengths = zip(self.q_lens, self.kv_lens, strict=True)
        pairs = sum(len(self._visible(p, kv_len)) for q_len, kv_len in lengths for p in range(kv_len - q_len, kv_len))
        if self.pattern:
            keys = torch.arange(self.kv_lens[0], device=self.q.device)
            before = keys <= keys[:, None] if self.causal else True
            pairs = sum((self.pattern.visible(n, keys[:, None], keys) & before).sum() for n in range(len(self.q_lens)))
        return int(4 * pairs * self.heads * self.dim)

    def bytes(self) -> int:
        return int(2 * (self.q.nbytes + self.k.nbytes) + (0 if self.bias is None else self.bias.nbytes))

    def _attend(self, request: int, query: int) -> torch.Tensor:
        position = self.kv_lens[request] - self.q_lens[request] + query
        seen = self._visible(position, self.kv_lens[request])
        first = sum(self.kv_lens[:request])
        k, v = (x[first + seen.start : first + seen.stop].double().transpose(0, 1) for x in (self.k, self.v))
        q = self.q[sum(self.q_lens[:request]) + query].double().unflatten(0, (self.kv_heads, -1))
        logits = (q @ k.mT).flatten(0, 1) * self.spec["scale"]
        if self.softcap:
            logits = self.softcap * torch.tanh(logits / self.softcap)
        keys = torch.arange(seen.start, seen.stop, device=q.device)
        if self.slopes is not None:
            logits -= self.slopes[:, None] * (position - keys).abs()
        if self.bias is not None:
            logits += self.bias[request, :, query, keys]
        if self.pattern:
            logits[:, ~self.pattern.visible(request, position, keys)] = -torch.inf
        lse = logits.logsumexp(1) if self.sinks is None else torch.logaddexp(logits.logsumexp(1), self.sinks.double())
        return ((logits - lse[:, None]).exp().nan_to_num().unflatten(0, (self.kv_heads, -1)) @ v).flatten(0, 1)

    def error(self, out: torch.Tensor) -> float:
        """The largest relative error of a few tokens, or infinity if any output is not finite."""
        out = out.reshape(self.q.shape)
        if not out.isfinite().all():
            return float("inf")
        errors = []
        for request in {0, len(self.q_lens) // 2, len(self.q_lens) - 1}:
            for query in {0, self.q_lens[request] // 2, self.q_lens[request] - 1}:
                expected = self._attend(request, query)
                error = (out[sum(self.q_lens[:request]) + query] - expected).norm()
                errors.append(float(error / expected.norm().clamp(min=1e-9)))
        return max(errors)
