"""`attention` and `merge` take what torch users pass, and a Dispatch does not."""

import sys

import numpy as np
import pytest
from torch_helpers import Layer, assert_close, eager, tensors, torch

import attnjit

LAYOUTS = {
    "tokens adjacent": lambda x: x.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2),
    "rows of 68": lambda x: torch.nn.functional.pad(x, (0, 4))[..., :64],
    "one element in": lambda x: torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape),
    "every other channel": lambda x: x.repeat_interleave(2, dim=-1)[..., ::2],
    "expanded heads": lambda x: x[:, :, :1].expand(x.shape),
    "expanded batch": lambda x: x[:1].expand(x.shape),
    "expanded tokens": lambda x: x[:, :1].expand(x.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides(device, layout):
    q, k, v = map(LAYOUTS[layout], tensors(device))
    out, lse = attnjit.attention(q, k, v, return_lse=True)
    assert_close(out, eager(q, k, v))
    part = LAYOUTS[layout](out)
    assert_close(attnjit.merge([(part, lse.double())])[0], part)


def test_what_the_kernels_can_read_is_not_copied(device):
    q, k, v = (x.transpose(1, 2).contiguous().transpose(1, 2)[:, 1:] for x in tensors(device))
    lengths = torch.tensor([40, 30], dtype=torch.int32, device=device)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        attnjit.attention(q, k, v, kv_lens=lengths)
    assert not {"aten::copy_", "aten::clone"} & {event.name for event in profile.events()}


def test_a_dispatch_stays_strict(device, site):
    layer = Layer(device, site)
    (k, v), q = layer.cache, layer.qkv[:, :4]
    with pytest.raises(attnjit.ArgumentError, match="v has strides"):
        layer.attention.run(layer.schedule(), q=q, k=k, v=LAYOUTS["rows of 68"](v), out=torch.empty_like(q))
    layer.batch["kv_lens"] = layer.batch["kv_lens"].long()
    with pytest.raises(attnjit.ArgumentError, match="kv_lens has dtype int64"):
        layer.schedule()


def test_lengths_in_any_form(device):
    q, k, v = tensors(device)
    forms = [
        torch.full((2,), 30, device=device),
        torch.tensor([30], dtype=torch.int32, device=device).expand(2),
        torch.tensor([30, 0, 30], dtype=torch.uint8)[::2],
        [30, 30],
    ]
    for lengths in forms:
        assert_close(attnjit.attention(q, k, v, kv_lens=lengths), eager(q, k[:, :30], v[:, :30]))
    assert attnjit.attention(q, k, v, kv_lens=[2**32 + 30, 49]).isnan().all()
    with pytest.raises(attnjit.ArgumentError, match="kv_lens has dtype f32"):
        attnjit.attention(q, k, v, kv_lens=torch.full((2,), 30.0))


def test_scales_and_sinks_in_any_form(device):
    q, k, v = tensors(device)
    k, v = (8 * k).to(torch.int8), (8 * v).to(torch.int8)
    sinks = torch.randn(4, device=device).bfloat16()
    eighth = torch.tensor([0.125], device=device)
    expected = attnjit.attention(q, k, v, k_scale=eighth, v_scale=eighth, sinks=sinks.float())
    for scale in (0.125, np.float32(0.125), eighth[0].half(), eighth.cpu().double(), eighth.expand(2), [0.125, 0.125]):
        assert torch.equal(attnjit.attention(q, k, v, k_scale=scale, v_scale=scale, q_scale=1, sinks=sinks), expected)
    with pytest.raises(attnjit.ArgumentError, match="only quantised tensors take a scale"):
        attnjit.attention(q, k, v, q_scale=0.5)
    with pytest.raises(attnjit.ArgumentError, match="k_scale is 0"):
        attnjit.attention(q, k, v, k_scale=0)


@pytest.mark.parametrize(
    "off",
    [
        {"softcap": 0.0},
        {"softcap": -1},
        {"window": -1},
        {"window": 0},
        {"window": sys.maxsize},
        {"mask": {"chunk": 0}},
        {"window": None, "causal": 1, "mask": None},
    ],
)
def test_the_usual_values_for_off(device, off):
    q, k, v = tensors(device)
    assert torch.equal(attnjit.attention(q, k, v, **off), attnjit.attention(q, k, v))


def test_any_head_dim(device):
    q, k, v = (x[..., :dim] for x, dim in zip(tensors(device), (12, 12, 3), strict=True))
    out, lse = attnjit.attention(q, k, v, return_lse=True)
    assert out.is_contiguous()
    assert_close(out, eager(q, k, v))
    assert_close(attnjit.merge([(out, lse), (3 * out, lse)])[0], 2 * out)
    assert_close(attnjit.attention(q[..., :5], k, q_rope=q[..., 5:], v_head_dim=5), eager(q, k, k[..., :5]))

    def rotated(x):
        angles = torch.arange(48 - x.shape[1], 48, device=device)[:, None, None] * 1e4 ** (
            -torch.arange(6, device=device) / 6
        )
        turned = torch.complex(*x.float().chunk(2, -1)) * torch.polar(torch.ones_like(angles), angles)
        return torch.cat([turned.real, turned.imag], -1).bfloat16()

    assert_close(attnjit.attention(q, k, v, position_encoding="rope"), eager(rotated(q), rotated(k), v))


@pytest.mark.parametrize("empty", ["requests", "queries", "keys"])
def test_zero_of_anything(device, empty):
    q, k, v = tensors(device, 0 if empty == "queries" else 3, 0 if empty == "keys" else 5)
    if empty == "requests":
        q, k, v = q[:0], k[:0], v[:0]
    out, lse = attnjit.merge([attnjit.attention(q, k, v, return_lse=True)])
    assert out.shape == q.shape
    assert (out == 0).all()
    assert lse.isneginf().all()


def test_autocast_casts_as_for_torchs_own_attention(device):
    q, k, v = tensors(device)
    with torch.autocast(device, torch.bfloat16):
        assert torch.equal(attnjit.attention(q.float(), k.float(), v), attnjit.attention(q, k, v))
    with pytest.raises(attnjit.UnsupportedError, match="dtype is f32"):
        attnjit.attention(q.float(), k.float(), v.float())
