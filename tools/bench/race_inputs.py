"""A workload's tensors for race.py, and the float64 check of a result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any

import torch
from race_masks import pattern_of

Call = Callable[[], torch.Tensor]
DTYPES = {"bf16": torch.bfloat16, "fp8_e4m3": torch.float8_e4m3fn}
TOLERANCES = {"bf16": 1.2e-2, "fp8_e4m3": 8e-2}  # Of one token's relative error, by the dtype of the products.
CHECKED_TOKENS = 128


@dataclass(frozen=True)
class Workload:
    """An entry of `attnjit bench --list --json`."""

    name: str
    operation: str
    spec: dict[str, Any]
    requests: list[list[int]]
    parts: list[int] = field(default_factory=list)  # The lengths of its twin whose name ends in "-ragged".
    shared_keys: int = 0  # All requests start with the same pages, of so many keys.
    deviation: float = 1  # Of Q.

    @property
    def comparable(self) -> bool:
        """Whether it keeps to what other libraries offer too."""
        spec = self.spec
        if self.name.startswith("mask-"):
            return not self.name.endswith("-survey")
        special = spec["mask"]["custom"] or any(map(spec.get, ("select", "mask_mod", "batch_invariant")))
        plain = spec["kv_dtype"] in DTYPES and spec["position_encoding"]["type"] != "rope"
        return self.operation == "attention" and plain and not special


def relative_errors(got: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    """One for each token."""
    return (got - expected).flatten(1).norm(dim=1) / expected.flatten(1).norm(dim=1).clamp(min=1e-9)


class Inputs:
    """Random Q, K and V. The keys come both contiguous and, if the spec has pages, on shuffled pages."""

    def __init__(self, workload: Workload, device: str) -> None:
        spec = self.spec = workload.spec
        self.heads, self.kv_heads = spec["heads"], spec["kv_heads"]
        self.dim, self.v_dim = spec["head_dim"], spec["v_head_dim"]
        self.causal, self.window, self.softcap = spec["mask"]["causal"], spec["mask"]["window"], spec["softcap"]
        self.q_lens, self.kv_lens = (list(column) for column in zip(*workload.requests, strict=True))
        self.uniform = len(set(self.q_lens)) == 1 and len(set(self.kv_lens)) == 1
        self.latent, self.shared_keys = spec["shared_kv"], workload.shared_keys

        q = torch.randn(sum(self.q_lens), self.heads, self.dim, dtype=torch.bfloat16, device=device)
        self.q = (workload.deviation * q).to(DTYPES[spec["dtype"]])
        self.k = self._draw_keys(self.dim)
        self.v = self.k[..., : self.v_dim] if self.latent else self._draw_keys(self.v_dim)
        self.q_indptr, self.kv_indptr = self.offsets(self.q_lens), self.offsets(self.kv_lens)
        self.sinks = (5 * torch.rand(self.heads, device=device)).bfloat16().float() if spec["sinks"] else None
        self.slopes = None
        if spec["position_encoding"]["type"] == "alibi":
            self.slopes = torch.exp2(-8 * torch.arange(1, self.heads + 1, device=device) / self.heads)
        self.pattern = pattern_of(workload.name, spec, self.kv_lens[0], workload.parts, device)
        self.bias = None
        if spec["bias"]:
            self.bias = q.new_empty(len(self.q_lens), self.heads, max(self.q_lens), max(self.kv_lens)).normal_()
        self.page_size = spec["page_size"]
        if self.page_size:
            self._scatter_over_pages()

    @property
    def needs(self) -> set[str]:
        """What a peer must offer beyond plain bf16 attention."""
        two_sided = self.spec["mask"]["window_right"] is not None
        features = {
            "window": self.window,
            "right window": two_sided,
            "pattern": self.pattern and not two_sided,
            "softcap": self.softcap,
            "sinks": self.spec["sinks"],
            "alibi": self.slopes is not None,
            "bias": self.spec["bias"],
            "fp8": self.k.itemsize == 1,
            "latent": self.latent,
            "wide": self.dim > 256 and not self.latent,
            "narrow v": self.v_dim < self.dim and not self.latent,
        }
        return {name for name, used in features.items() if used}

    def ints(self, values: list[int]) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.int32, device=self.q.device)

    def offsets(self, sizes: list[int]) -> torch.Tensor:
        return self.ints(list(accumulate(sizes, initial=0)))

    def new_out(self) -> torch.Tensor:
        return self.q.new_empty(len(self.q), self.heads, self.v_dim, dtype=torch.bfloat16)

    def _draw_keys(self, dim: int) -> torch.Tensor:
        keys = self.q.new_empty(sum(self.kv_lens), self.kv_heads, dim, dtype=torch.bfloat16).normal_()
        for own in keys.split(self.kv_lens)[1:] if self.shared_keys else ():
            own[: self.shared_keys] = keys[: self.shared_keys]
        return keys.to(DTYPES[self.spec["kv_dtype"]])

    def _scatter_over_pages(self) -> None:
        self.page_counts = [-(-length // self.page_size) for length in self.kv_lens]
        shared = self.shared_keys // self.page_size
        sizes = [shared, *(count - shared for count in self.page_counts)]
        common, *owns = torch.randperm(sum(sizes)).split(sizes)
        pages = [torch.cat([common, own]) for own in owns]
        order = torch.cat(pages)
        rows = (order[:, None] * self.page_size + torch.arange(self.page_size)).split(self.page_counts)
        slots = torch.cat([own.flatten()[:length] for own, length in zip(rows, self.kv_lens, strict=True)])
        self.page_indices, slots = order.to(self.q.device, torch.int32), slots.to(self.q.device)
        self.page_table = torch.nn.utils.rnn.pad_sequence(pages, batch_first=True).to(self.q.device, torch.int32)

        def paged(keys: torch.Tensor) -> torch.Tensor:
            words = keys.view(torch.int64)
            cache = words.new_zeros(sum(sizes) * self.page_size, *words.shape[1:])
            cache[slots] = words
            return cache.view(keys.dtype).unflatten(0, (-1, self.page_size))

        self.k_pages = paged(self.k)
        self.v_pages = self.k_pages[..., : self.v_dim] if self.latent else paged(self.v)

    def batched(self) -> tuple[torch.Tensor, ...]:
        """Q, K and V of a uniform batch as `[requests, tokens, heads, dim]`."""
        return tuple(x.unflatten(0, (len(self.q_lens), -1)) for x in (self.q, self.k, self.v))

    def _visible(self, request: int, queries: torch.Tensor) -> torch.Tensor:
        """`[queries, keys]`"""
        keys = torch.arange(self.kv_lens[request], device=queries.device)
        positions = queries[:, None] + self.kv_lens[request] - self.q_lens[request]
        visible = keys <= (positions if self.causal else torch.full_like(positions, len(keys)))
        if self.window:
            visible &= keys > positions - self.window
        return visible & self.pattern.visible(request, positions, keys) if self.pattern else visible

    def flops(self) -> int:
        pairs = 0
        for request, (q_len, kv_len) in enumerate(zip(self.q_lens, self.kv_lens, strict=True)):
            if self.pattern or self.window:
                pairs += int(self._visible(request, torch.arange(q_len, device=self.q.device)).sum())
            else:
                pairs += q_len * kv_len - (q_len * (q_len - 1) // 2 if self.causal else 0)
        return int(2 * pairs * self.heads * (self.dim + self.v_dim))

    def bytes(self) -> int:
        keys = len(self.k) - (len(self.kv_lens) - 1) * self.shared_keys
        key_bytes = self.k[0].nbytes + (0 if self.latent else self.v[0].nbytes)
        return int(self.q.nbytes + self.new_out().nbytes + keys * key_bytes + getattr(self.bias, "nbytes", 0))

    def _attend(self, request: int, queries: torch.Tensor) -> torch.Tensor:
        q_len, kv_len, first = self.q_lens[request], self.kv_lens[request], sum(self.kv_lens[:request])
        k, v = (x[first : first + kv_len].double() for x in (self.k, self.v))
        q = self.q[sum(self.q_lens[:request]) :][:q_len].float()[queries].double().unflatten(1, (self.kv_heads, -1))
        logits = torch.einsum("qhgd,khd->hgqk", q, k).flatten(0, 1) * self.spec["scale"]
        if self.softcap:
            logits = self.softcap * torch.tanh(logits / self.softcap)
        if self.slopes is not None:
            distances = queries[:, None] + kv_len - q_len - torch.arange(kv_len, device=q.device)
            logits -= self.slopes[:, None, None] * distances.abs()
        if self.bias is not None:
            logits += self.bias[request, :, queries, :kv_len]
        lse = logits.masked_fill_(~self._visible(request, queries), -torch.inf).logsumexp(2, keepdim=True)
        if self.sinks is not None:
            lse = torch.logaddexp(lse, self.sinks.double()[:, None, None])
        weights = (logits - lse).exp().nan_to_num().unflatten(0, (self.kv_heads, -1))
        return torch.einsum("hgqk,khd->qhgd", weights, v).flatten(1, 2)

    @cached_property
    def _expected(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Evenly spaced tokens, and their rows of `out`."""
        tokens = torch.linspace(0, len(self.q) - 1, CHECKED_TOKENS).round().long().unique()
        starts = self.q_indptr.cpu().long()
        owners = torch.searchsorted(starts, tokens, right=True) - 1
        rows = [self._attend(n, (tokens[owners == n] - starts[n]).to(self.q.device)) for n in owners.unique().tolist()]
        return tokens.to(self.q.device), torch.cat(rows)

    def errors(self, out: torch.Tensor) -> torch.Tensor:
        tokens, expected = self._expected
        return relative_errors(out.reshape(len(self.q), self.heads, self.v_dim)[tokens], expected)

    def tolerance(self, contestant: str) -> float:
        """Over an fp8 cache, the peers may quantise Q."""
        return TOLERANCES[self.spec["dtype" if contestant == "attnjit" else "kv_dtype"]]
