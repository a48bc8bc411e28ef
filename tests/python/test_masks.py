"""Ranges, lists, the bias and the hooks' inputs, through `attention` and through a Dispatch."""

import pytest
from torch_helpers import assert_close, eager, tensors, torch

import attnjit


def hiding(visible):
    return torch.where(visible, 0, -torch.inf)


def test_tensors_turn_on_their_keys_of_the_spec(device):
    q, k, v = tensors(device, 24, 96)
    key, bias = torch.arange(96, device=device), torch.randn(24, 96, 4, device=device).permute(2, 0, 1)
    ranges = torch.tensor([[[5, 96]], [[40, 96]]]).expand(2, 24, 2)
    out = attnjit.attention(
        q, k, v, bias=bias, key_ranges=ranges, select={"unit": 32, "queries": 24}, selected=[[[[2, 0]]], [[[-1, 2]]]]
    )
    visible = torch.stack([(key >= 5) & (key // 32 != 1), key >= 64])
    assert_close(out, eager(q, k, v, bias=bias + hiding(visible)[:, None, None]))


def test_a_right_window_of_minus_1_is_off(device):
    q, k, v = tensors(device)
    assert torch.equal(attnjit.attention(q, k, v, mask={"window_right": -1}), attnjit.attention(q, k, v))
    assert_close(attnjit.attention(q, k, v, mask={"causal": False, "window_right": 0}), eager(q, k, v))


def test_a_boolean_bias_is_refused(device):
    with pytest.raises(attnjit.ArgumentError, match="bias is boolean"):
        attnjit.attention(*tensors(device), bias=torch.ones(24, 48, dtype=torch.bool, device=device))


def test_scalars_and_strided_tensors_need_no_new_graph(device):
    (q, k, v), table = tensors(device), torch.randn(48, 4, device=device).T

    def attend(gain):
        hook = "score + gain * table(head, kv_pos)"
        return attnjit.attention(q, k, v, score_mod=hook, tensors={"table": table}, scalars={"gain": gain})

    torch.compiler.reset()
    compiled = torch.compile(attend, fullgraph=True, backend="eager", dynamic=True)
    compiled(0.25)
    with torch._dynamo.config.patch(error_on_recompile=torch.__version__ >= "2.7"):  # 2.6 fixes every float.
        for call, gain in ((attend, 0.5), (compiled, 1.5)):
            assert_close(call(gain), eager(q, k, v, bias=gain * table[:, None]))


@pytest.mark.parametrize("compiled", [False, True])
def test_layers_share_a_survey(device, site, compiled):
    q, k, v = tensors(device)
    spec = attnjit.Spec(heads=4, kv_heads=2, head_dim=64, mask_mod="kv_pos >= first", scalars={"first": "int32"})
    attention, capacity = attnjit.Planner(site).load(spec), attnjit.Capacity(2, 48)
    workspace = torch.empty(attention.workspace_bytes(capacity), dtype=torch.uint8, device=device)
    lengths = torch.tensor([[24, 24], [48, 48]], dtype=torch.int32, device=device)

    def two_layers(first):
        step = attention.schedule({"q_lens": lengths[0], "kv_lens": lengths[1]}, capacity, workspace)
        step, outs = attention.survey(step, scalars={"first": first}), [torch.empty_like(q) for _ in range(2)]
        for out, values in zip(outs, (v, k), strict=True):
            attention.run(step, q=q, k=k, v=values, out=out, scalars={"first": first})
        return outs

    outs = (torch.compile(two_layers, fullgraph=True, backend="aot_eager") if compiled else two_layers)(20)
    for out, values in zip(outs, (v, k), strict=True):
        assert_close(out, eager(q, k, values, bias=hiding(torch.arange(48, device=device) >= 20)))
    with pytest.raises(TypeError, match=r"scalars\.first is a str; expected a number"):
        two_layers("20")
