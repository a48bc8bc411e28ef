"""Python functions as `score_mod` and `mask_mod`."""

import math

import numpy
import pytest
from torch_helpers import assert_close, eager, specs_in_use, tensors, torch

import attnjit

from attnjit import _hook_functions  # isort: skip

F = torch.nn.functional

INTEGER_OPERATIONS = [
    lambda x, y: x // y,
    lambda x, y: x % y,
    lambda x, y: x // 3 + 100 * (x % 3),
    lambda x, y: 7 // y - 7 % y,
    lambda x, y: torch.div(x, y, rounding_mode="trunc") + 100 * torch.fmod(x, y),
    lambda x, y: x / y + (x * 41 / 41).floor(),
    lambda x, y: 2 ** y.abs() + x**2,
    lambda x, y: (x & y) + (x | 4) * (3 ^ y) + ~x,
    lambda x, y: (x << 2) - (x >> 1) + (1 << abs(-abs(y))),
    lambda x, y: x.clamp(min=-2) * torch.clamp(y, None, 2) + x.sign() - torch.minimum(x, y),
    lambda x, y: (x.to(torch.uint8) + 250) * 1.0,
    lambda x, y: (x.long() * 2**33) // 2**32,
    lambda x, y: (x > y) + (x != 2) * 2 + (3 <= x).int() * 4,  # noqa: SIM300
    lambda x, y: torch.logical_and(x, y > 0) ^ torch.logical_not(x) | ~(y < 2),
]
REAL_OPERATIONS = [
    lambda x, y: 3 / y - x / y + (1 - x) * -y,
    lambda x, y: x // y + 10 * (x % y),
    lambda x, y: y.abs() ** x + 1.5**x + x**3 + y ** x.round(),
    lambda x, y: x.exp() + torch.exp2(y) + y.abs().log() + x.abs().log1p() + x.expm1() + x.sinh() * y.cosh(),
    lambda x, y: torch.tanh(x * 100) + x.tanh() + torch.sigmoid(y) + F.silu(x) + F.softplus(y) + F.relu(x),
    lambda x, y: torch.sin(x * 10) + y.cos() + x.erf() + y.abs().sqrt() + y.abs().rsqrt() + y.reciprocal(),
    lambda x, y: x.floor() + 10 * x.ceil() + 100 * (x * 2).round() + x.int(),
    lambda x, y: torch.where(x > 0, x, -1e30).isfinite() + x.where(y > 0, y) + x.masked_fill(y > 1, 5),
    lambda x, y: torch.ones_like(x) + torch.full_like(y, 2.5) * x.new_ones(()) + x * numpy.float32(0.5),
    lambda x, y: torch.tensor(2.0, device=x.device) - x.to(y.dtype) + torch.ones(1, device=x.device) / y,
]


@pytest.mark.parametrize(
    ("operations", "factor"),
    [
        (INTEGER_OPERATIONS[:7], 1),
        (INTEGER_OPERATIONS[7:], 1),
        (REAL_OPERATIONS[::2], 0.25),
        (REAL_OPERATIONS[1::2], 0.25),
    ],
)
@pytest.mark.parametrize("compiled", [False, True])
def test_operations_mean_what_they_do_in_torch(device, operations, factor, compiled):
    """Over one key, `lse` is the hook's value. A request has an operation, a head a `y` and a query an `x`."""
    xs = torch.arange(-9, 10, dtype=torch.int32, device=device) * factor
    ys = torch.tensor([-4, -1, 2, 5], dtype=torch.int32, device=device) * factor
    q = torch.zeros(len(operations), len(xs), len(ys), 16, dtype=torch.bfloat16, device=device)

    def score_mod(score, request, head, q_pos, kv_pos):
        x, y = xs[q_pos - 1], ys[head]  # The last query stands at 0, and the others count from the end.
        for n, operation in enumerate(operations):
            score = torch.where(request == n, operation(x, y).float(), score)
        return score

    def call():
        return attnjit.attention(q, q[:, :1], q[:, :1], causal=False, score_mod=score_mod, return_lse=True)[1]

    lse = torch.compile(call, backend="eager", fullgraph=True)() if compiled else call()
    for got, operation in zip(lse.cpu(), operations, strict=True):
        torch.testing.assert_close(
            got, operation(*torch.meshgrid(xs.cpu(), ys.cpu(), indexing="ij")).float(), atol=1e-4, rtol=1e-5
        )


def test_attention_gives_functions_the_positions_of_the_keys(device):
    (q, k, v), table = tensors(device), torch.randn(4, 48, 48, dtype=torch.float64, device=device)
    near = {"mask_mod": lambda b, h, p, j: p - j < 9, "score_mod": lambda score, b, h, p, j: score + table[h][p, j]}
    assert_close(attnjit.attention(q, k, v, **near), eager(q, k, v, 9, table[:, 24:]))


@pytest.mark.parametrize("compiled", [False, True])
def test_a_number_that_changes_compiles_only_once_more(device, compiled, monkeypatch):
    def windowed(window):
        return attnjit.attention(q, k, v, mask_mod=lambda b, h, p, j: (p - j) // 2 * 2 < window)

    torch.compiler.reset()
    (q, k, v), specs = tensors(device), specs_in_use(monkeypatch)
    monkeypatch.setattr(_hook_functions, "_seen", {})
    call = torch.compile(windowed, backend="aot_eager", fullgraph=True) if compiled else windowed
    for window in (4, 6, 8, 4, 20):
        assert_close(call(window), eager(q, k, v, window))
    assert sorted(len(spec.to_dict().get("scalars") or ()) for spec in specs) == [0, 1]


def test_a_graph_break_in_a_function_changes_nothing(device):
    def mask_mod(b, h, p, j):
        distance = abs(p - j)
        torch._dynamo.graph_break()
        return distance // 2 * 2 < window

    torch.compiler.reset()
    (q, k, v), compiled = tensors(device), torch.compile(attnjit.attention, backend="eager")
    for window in (4, 6):
        assert_close(compiled(q, k, v, mask_mod=mask_mod), eager(q, k, v, window))


TABLE = torch.zeros(4, 48)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda s, b, h, p, j: torch.lgamma(s), "operation lgamma"),
        (lambda s, b, h, p, j: s.cumsum(0), "operation cumsum"),
        (lambda s, b, h, p, j: s + TABLE[h].sum(), "operation sum"),
        (lambda s, b, h, p, j: s + TABLE[h], "a tensor of 1 dimensions; index all"),
        (lambda s, b, h, p, j: s + TABLE[:, j], "an index is a slice"),
        (lambda s, b, h, p, j: torch.add(s, 1, alpha=2), "operation add .* alpha="),
        (lambda s, b, h, p, j: s if p > j else 0, "cannot branch .* torch.where"),
        (lambda s, b, h, p, j: math.exp(s), "Python number"),
        (lambda s, b, h, p, j: None, "returned None"),
    ],
)
def test_what_cannot_be_traced_is_named(device, function, words):
    with pytest.raises(attnjit.UnsupportedError, match=words):
        attnjit.attention(*tensors(device), score_mod=function)


@pytest.mark.parametrize(
    ("function", "fullgraph", "words"),
    [
        (lambda s, b, h, p, j: torch.lgamma(s), True, "operation lgamma"),
        (lambda s, b, h, p, j: s if p > j else 0, False, "cannot branch"),
    ],
)
def test_it_is_named_under_torch_compile_too(device, function, fullgraph, words):
    torch.compiler.reset()
    with pytest.raises(Exception, match=words):
        torch.compile(attnjit.attention, backend="eager", fullgraph=fullgraph)(*tensors(device), score_mod=function)
