"""On a GPU, and under graphs, attnjit's logprobs are those of vLLM's own back ends."""

import models
import pytest
from engines import ON_GPU, TOLERANCE, check, generate, largest_error, random_prompts, serving

pytestmark = pytest.mark.skipif(not ON_GPU, reason="there is no GPU")


@pytest.mark.parametrize(
    ("make", "peer"),
    [
        (models.llama, "FLASH_ATTN"),
        (models.gpt_oss, "TRITON_ATTN"),  # FLASH_ATTN takes sinks only in bf16.
        (models.gemma2, "FLASH_ATTN"),
        (models.deepseek, "FLASH_ATTN_MLA"),
    ],
)
def test_logprobs_match(tmp_path, make, peer):
    """The graphs are captured with evenly spread tokens, and replayed with padding and with long and short requests."""
    reference = make(tmp_path)
    sizes = {"max_model_len": 2048, "max_num_seqs": 8, "max_num_batched_tokens": 512, "kv_cache_memory_bytes": 64 << 20}
    results = []
    # FLASH_ATTN's own logprobs for Llama are off by 5 when it runs these mixed batches in full graphs.
    for backend, mode in (("ATTNJIT", "FULL"), (peer, "FULL_DECODE_ONLY")):
        graphs = {"mode": 0, "cudagraph_mode": mode, "cudagraph_capture_sizes": [1, 8, 32, 128]}
        with serving(tmp_path, attention_backend=backend, compilation_config=graphs, **sizes) as llm:
            batches = random_prompts(3, 1500, 17, 300, 129), random_prompts(1, 100, 2, seed=1)
            results.append([result for batch in batches for result in generate(llm, batch, tokens=16)])
    assert largest_error(results[0], reference) < TOLERANCE

    outputs = [[result.outputs[0] for result in each] for each in results]
    differences = []
    for ours, theirs in zip(*outputs, strict=True):
        for step, (one, other) in enumerate(zip(ours.logprobs, theirs.logprobs, strict=True)):
            differences += [abs(one[token].logprob - other[token].logprob) for token in one.keys() & other.keys()]
            if ours.token_ids[step] != theirs.token_ids[step]:  # A near tie, after which the texts differ.
                break
    print(f"largest difference of {len(differences)} logprobs: {max(differences):.4f}")
    assert len(differences) > 400
    assert max(differences) < TOLERANCE


@pytest.mark.parametrize("make", [models.gemma2, models.deepseek])
def test_vllms_default_of_torch_compile_and_piecewise_graphs(tmp_path, make):
    check(tmp_path, make(tmp_path), compilation_config={"cudagraph_capture_sizes": [1, 4, 16, 24]})
