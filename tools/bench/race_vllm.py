"""Races attnjit against another attention back end inside vLLM, on Llama 3 8B's shape with random weights.

    python tools/bench/race_vllm.py [--peer FLASH_ATTN] [--caches auto,fp8] [--engine JSON] [--rounds 3]

Each back end has a process of its own, and they take turns on one GPU, which needs 80 GB.
"""

import argparse
import contextlib
import json
import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import race_vllm_engine as engine


def race(backends: list[str], options: dict[str, Any], rounds: int) -> None:
    with contextlib.ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        processes = [stack.enter_context(ProcessPoolExecutor(1, spawn)) for _ in backends]
        starts = [each.submit(engine.start, name, options) for each, name in zip(processes, backends, strict=True)]
        for start in starts:
            start.result()

        print(f"\n| cache {options['kv_cache_dtype']}, ms | {' | '.join(backends)} | speed |\n|---|--:|--:|--:|")
        for name in engine.MEASURES:
            turns = [[each.submit(engine.measure, name, seed).result() for each in processes] for seed in range(rounds)]
            ours, theirs = (statistics.median(seconds) * 1e3 for seconds in zip(*turns, strict=True))
            print(f"| {name} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.3f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer", default="FLASH_ATTN", help="the other back end")
    parser.add_argument("--caches", default="auto,fp8", help="values of vLLM's kv_cache_dtype")
    parser.add_argument("--engine", type=json.loads, default={}, help="more arguments of vllm.LLM, as a JSON object")
    parser.add_argument("--rounds", type=int, default=3, help="the median of so many counts")
    args = parser.parse_args()
    for cache in args.caches.split(","):
        race(["ATTNJIT", args.peer], {"kv_cache_dtype": cache} | args.engine, args.rounds)


if __name__ == "__main__":
    main()
