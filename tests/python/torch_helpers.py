"""What the torch tests share."""

from typing import Any

import pytest

import attnjit

torch = pytest.importorskip("torch")


def eager(q: Any, k: Any, v: Any, window: int = 1 << 30, bias: Any = 0) -> Any:
    """Causal attention on [batch, tokens, heads, dim] in float64."""
    k, v = (x.double().repeat_interleave(q.shape[2] // x.shape[2], dim=2) for x in (k, v))
    behind = torch.arange(k.shape[1] - q.shape[1], k.shape[1])[:, None] - torch.arange(k.shape[1])
    logits = torch.einsum("bqhd,bkhd->bhqk", q.double(), k) / q.shape[3] ** 0.5 + bias
    hidden = ((behind < 0) | (behind >= window)).to(q.device)
    return torch.einsum("bhqk,bkhd->bqhd", logits.masked_fill(hidden, -torch.inf).softmax(-1), v)


def assert_close(out: Any, expected: Any) -> None:
    torch.testing.assert_close(out.double(), expected.double(), atol=1e-2, rtol=1e-2)


def tensors(device: str, q_len: int = 24, kv_len: int = 48) -> list[Any]:
    shapes = ((2, q_len, 4, 64), (2, kv_len, 2, 64), (2, kv_len, 2, 64))
    return [torch.randn(shape, dtype=torch.bfloat16, device=device) for shape in shapes]


def ints(device: str, values: Any) -> Any:
    return torch.tensor(values, dtype=torch.int32, device=device)


def specs_in_use(monkeypatch: Any) -> set[attnjit.Spec]:
    """Gets the spec of each later call of `attention`."""
    specs, attend = set(), attnjit._layer.Layer.attend

    def watched(layer: Any, *arguments: Any) -> Any:
        specs.add(layer.kernels.spec)
        return attend(layer, *arguments)

    monkeypatch.setattr(attnjit._layer.Layer, "attend", watched)
    return specs


class Layer:
    """A cache write and attention for two decoding requests of two pages each."""

    def __init__(self, device: str, site: str) -> None:
        spec = attnjit.Spec(heads=4, kv_heads=2, head_dim=64, dtype=torch.bfloat16, page_size=16)
        planner = attnjit.Planner(site)
        self.attention, self.writer = planner.load(spec), planner.load(spec, "append")
        self.capacity = attnjit.Capacity(requests=2, query_tokens=2)
        self.workspace = torch.empty(self.attention.workspace_bytes(self.capacity), dtype=torch.uint8, device=device)
        self.cache = torch.randn(2, 4, 16, 2, 64, dtype=torch.bfloat16, device=device)
        self.batch = attnjit.Batch(
            q_indptr=torch.arange(3, dtype=torch.int32, device=device),
            page_table=torch.arange(4, dtype=torch.int32, device=device).view(2, 2),
            kv_lens=torch.full((2,), 20, dtype=torch.int32, device=device),
        )
        self.qkv = torch.randn(2, 8, 64, dtype=torch.bfloat16, device=device)

    def schedule(self) -> attnjit.Schedule:
        return self.attention.schedule(self.batch, self.capacity, self.workspace)

    def run(self, step: attnjit.Schedule, qkv: Any) -> Any:
        q, k, v = (2 * qkv).split([4, 2, 2], dim=1)
        out = q.new_empty(q.shape)
        self.writer.append(self.batch, k=k, v=v, k_cache=self.cache[0], v_cache=self.cache[1])
        self.attention.run(step, q=q, k=self.cache[0], v=self.cache[1], out=out)
        return -out

    def step(self, qkv: Any) -> Any:
        return self.run(self.schedule(), qkv)

    def check(self, out: Any, kv_len: int = 20) -> None:
        k, v = self.cache.view(2, 2, 32, 2, 64)[:, :, :kv_len]
        assert torch.equal(v[:, -1], 2 * self.qkv[:, 6:])
        assert_close(out, -eager(2 * self.qkv[:, None, :4], k, v)[:, 0])
