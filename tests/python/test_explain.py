"""`explain` says in words what is computed."""

from collections.abc import Iterator
from typing import Any

import pytest

import attnjit

ROPE = {"type": "rope", "dim": 64}
ORIGINAL = {"factor": 4, "original_max_position_embeddings": 1024}


def words(operation: str = "attention", **keys: Any) -> str:
    plan = attnjit.Planner(arch="sm_80").plan(attnjit.Spec({"heads": 8, "head_dim": 128, **keys}), operation)
    text, kernels, _ = plan.explain().partition(f"\n{operation} on sm_80\n")
    assert text.startswith(f"What {operation} computes:")
    assert kernels
    return " ".join(text.split())


def within(key: str, base: dict[str, Any], changes: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    return {key: base}, [{key: {**base, name: value}} for name, value in changes.items()]


def scaled(scaling: dict[str, Any], **changes: Any) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    base, others = within("scaling", scaling, changes)
    return {"position_encoding": ROPE | base}, [{"position_encoding": ROPE | other} for other in others]


TOP = {
    **{"heads": 4, "kv_heads": 2, "head_dim": 64, "v_head_dim": 64, "dtype": "f16", "kv_dtype": "int8"},
    **{"out_dtype": "f16", "page_size": 16, "scale": 0.0884, "softcap": 30, "bias": "f16", "sinks": True},
    **{"shared_kv": True, "score_mod": "-score", "mask_mod": "head > 0", "batch_invariant": True},
}
WRITTEN = {"position_encoding": {**ROPE, "apply": "on_write"}}
INDEXED = {"select": {"count": 8, "unit": 16}}
# The operation, the keys that stay, a spec, and others that differ from it in one key.
CHANGES = [
    ("attention", {}, {}, [{name: value} for name, value in TOP.items()] + [{"position_encoding": "alibi"}]),
    ("attention", {}, *within("mask", {}, {"causal": False, "chunk": 8, "range": True, "custom": True})),
    ("attention", {}, *within("mask", {"custom": True}, {"custom": "tail"})),
    (
        "attention",
        {},
        *within("mask", {"causal": False, "window": 8}, {"window": 9, "sink_tokens": 2, "window_right": 0}),
    ),
    ("attention", {}, *within("select", {"count": 8}, {"count": 9, "unit": 2, "per": "head", "queries": 2})),
    (
        "attention",
        {"kv_dtype": "fp8_e4m3", "shared_kv": True, "v_head_dim": 64},
        *within("kv_scales", {}, {"block": 64, "type": "e8m0", "tail": 64}),
    ),
    (
        "attention",
        {"score_mod": "score + x * t[0]", "tensors": {"t": "f32"}, "scalars": {"x": "f32"}},
        {},
        [{"tensors": {"t": "f16"}}, {"scalars": {"x": "int32"}}],
    ),
    (
        "attention",
        {},
        *within(
            "position_encoding",
            ROPE,
            {"theta": 10001, "dim": 32, "offset": 8, "pairing": "interleaved", "apply": "on_write"},
        ),
    ),
    (
        "attention",
        {},
        *within(
            "position_encoding", {**ROPE, "scaling": {"rope_type": "dynamic", **ORIGINAL}}, {"max_positions": 9000}
        ),
    ),
    (
        "attention",
        {},
        *scaled(
            {"rope_type": "yarn", **ORIGINAL, "mscale": 1, "mscale_all_dim": 1},
            **{"factor": 5, "original_max_position_embeddings": 2048, "attention_factor": 2, "beta_fast": 16},
            **{"beta_slow": 2, "truncate": False, "mscale": 2, "mscale_all_dim": 2},
        ),
    ),
    (
        "attention",
        {},
        *scaled(
            {"rope_type": "llama3", **ORIGINAL, "low_freq_factor": 1, "high_freq_factor": 4},
            low_freq_factor=2,
            high_freq_factor=5,
        ),
    ),
    (
        "attention",
        {},
        *scaled(
            {"rope_type": "longrope", **ORIGINAL, "short_factor": [1] * 32, "long_factor": [2] * 32},
            short_factor=[1, 3] + [1] * 30,
            long_factor=[2, 3] + [2] * 30,
        ),
    ),
    ("attention", {}, *scaled({"rope_type": "proportional", "partial_rotary_factor": 0.5}, partial_rotary_factor=0.25)),
    ("attention", {}, *scaled({"rope_type": "yarn", **ORIGINAL}, rope_type="dynamic")),
    (
        "append",
        WRITTEN,
        *within(
            "append",
            {"qk_norm": True},
            {
                "bias": True,
                "qk_norm": {"eps": 1e-5},
                "angles": "table",
                "mrope_sections": [8, 12, 12],
                "input_dtype": "f32",
            },
        ),
    ),
    (
        "select",
        INDEXED,
        *within(
            "indexer", {"heads": 1}, {"heads": 2, "head_dim": 64, "dtype": "f16", "score": "max", "first": 1, "last": 1}
        ),
    ),
]


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and path not in (".tensors", ".scalars"):
        for name, member in value.items():
            yield from leaves(member, f"{path}.{name}")
    elif value is not None:
        yield path, value


def test_every_key_of_the_spec_changes_the_words() -> None:
    printed, changed = set(), set()
    for operation, kept, base, others in CHANGES:
        before = dict(leaves(attnjit.Spec({"heads": 8, "head_dim": 128, **kept, **base}).to_dict()))
        base_words = words(operation, **kept | base)
        for other in others:
            assert words(operation, **kept | other) != base_words, other
            after = dict(leaves(attnjit.Spec({"heads": 8, "head_dim": 128, **kept, **other}).to_dict()))
            printed |= after.keys()
            changed |= {path for path in after if after[path] != before.get(path)}
    assert printed == changed, "add the new key to CHANGES"
    top_level = attnjit.Spec(heads=8, head_dim=128).to_dict().keys()
    assert {path.split(".")[1] for path in changed} == top_level, "add the new key to CHANGES"


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, "query i at p = kv_len - q_len + i"),
        ({}, "z = 0.088388348 * dot(q, k), over 128 channels; the scale is 1 / sqrt(128)"),
        ({"scale": 1}, "z = 1 * dot(q, k), over 128 channels; the scale is not 1 / sqrt(128)"),
        ({"kv_heads": 2}, "reads KV head h / 4 of 2, so heads 0 to 3 share the first"),
        ({"mask": {"window": 128}}, "j >= p - 127: the window of 128 counts the query's own key"),
        ({"sinks": True}, "gets an out of 0 and an lse of sinks[h]"),
        ({"position_encoding": {**ROPE, "offset": 64}}, "Channels 64 to 127 of 128 turn"),
        ({"position_encoding": {**ROPE, "offset": 64}}, "the first pair is channels 64 and 96"),
        ({"position_encoding": {**ROPE, "pairing": "interleaved"}}, "is channels 0 and 1, and the next 2 and 3"),
        ({"kv_dtype": "fp8"}, "the stored one times k_scale or v_scale"),
    ],
)
def test_what_libraries_differ_in_is_spelled_out(keys: dict[str, Any], expected: str) -> None:
    assert expected in words(**keys)


def test_steps_come_in_order_and_only_if_they_apply() -> None:
    steps = ("2. z = 30 * tanh(z / 30)", "3. z = z - slope[h]", "4. z = z + bias[", "5. z = score_mod")
    text = words(softcap=30, position_encoding="alibi", bias="f32", score_mod="score * 2")
    assert all(step in text for step in steps)
    assert not any(word in words() for word in ("tanh", "slope", "bias", "score_mod", "sink", "window", "k_scale"))
