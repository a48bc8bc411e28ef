"""A bundle from `attnjit compile MODEL` serves a host that has no NVRTC."""

import os
import subprocess
import sys
from pathlib import Path

import models
import pytest
from engines import ON_GPU, generate, random_prompts, serving

STAND_IN = Path(__file__).parents[2] / "build/tests/stand-in"
LOAD_EACH = """
import attnjit, json, sys
for spec, operation in zip(sys.argv[1::2], sys.argv[2::2]):
    attnjit.Planner().load(attnjit.Spec(json.loads(spec)), operation)
"""


@pytest.mark.parametrize(
    ("make", "cache", "kernels"), [(models.gpt_oss, "auto", 3), (models.llama, "fp8", 3), (models.deepseek, "auto", 6)]
)
def test_a_bundle_holds_all_that_vllm_loads(tmp_path, monkeypatch, loads, make, cache, kernels):
    make(tmp_path)
    flags = ["--page-size", "16", "--dtype", "f16", "--arch", "sm_90a", *(["--kv-dtype", cache] * (cache != "auto"))]
    subprocess.run(["attnjit", "compile", tmp_path, *flags, "-o", tmp_path / "model.bundle"], check=True)
    bare_host = {"ATTNJIT_BUNDLES": "model.bundle", "ATTNJIT_NVRTC": "none", "ATTNJIT_CACHE_DIR": "empty"}
    bare_host = {name: str(tmp_path / path) for name, path in bare_host.items()}

    for name, value in bare_host.items() if ON_GPU else ():
        monkeypatch.setenv(name, value)
    with serving(tmp_path, kv_cache_dtype=cache, max_model_len=1024, max_num_batched_tokens=1024) as llm:
        generate(llm, random_prompts(3), tokens=1)
    assert len(loads) == kernels

    # The emulator needs no cubins, so the same specs are loaded into the stand-in for a GPU's driver.
    driver = {} if ON_GPU else {"LD_LIBRARY_PATH": str(STAND_IN), "STAND_IN_CAPABILITY": "90"}
    wanted = [text for spec, operation in loads for text in (spec.to_json(), operation)]
    subprocess.run([sys.executable, "-c", LOAD_EACH, *wanted], env=os.environ | bare_host | driver, check=True)
