"""Races attnjit against another attention back end inside vLLM, on Llama 3 8B's shape with random weights.

    python tools/bench/race_vllm.py [REGEX] [--peer FLASH_ATTN] [--caches auto,fp8] [--engine JSON] [--rounds 3]

Each back end has a process of its own, and they take turns on one GPU, which needs 80 GB.
"""

import argparse
import contextlib
import json
import multiprocessing
import re
import statistics
from concurrent.futures import ProcessPoolExecutor

import race_vllm_engine as engine


def print_table(cache: str, engines: dict[str, ProcessPoolExecutor], args: argparse.Namespace) -> None:
    print(f"\n| cache {cache}, ms | {' | '.join(engines)} | speed |\n|---|--:|--:|--:|")
    for name in filter(args.pattern.search, engine.MEASURES):
        turns = [
            [each.submit(engine.measure, name, seed).result() for each in engines.values()]
            for seed in range(args.rounds)
        ]
        ours, theirs = (statistics.median(seconds) * 1e3 for seconds in zip(*turns, strict=True))
        print(f"| {name} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.3f} |", flush=True)


def race(caches: list[str], args: argparse.Namespace) -> None:
    """Starts the engines for all these caches side by side, and times one at a time."""
    with contextlib.ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        engines = {
            cache: {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in ("ATTNJIT", args.peer)}
            for cache in caches
        }
        starts = [
            each.submit(engine.start, name, {"kv_cache_dtype": cache} | args.engine)
            for cache in caches
            for name, each in engines[cache].items()
        ]
        for start in starts:
            start.result()
        for cache in caches:
            print_table(cache, engines[cache], args)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", type=re.compile, default="", metavar="REGEX", help="only these rows")
    parser.add_argument("--peer", default="FLASH_ATTN", help="the other back end")
    parser.add_argument("--caches", default="auto,fp8", help="values of vLLM's kv_cache_dtype")
    parser.add_argument("--engine", type=json.loads, default={}, help="more arguments of vllm.LLM, as a JSON object")
    parser.add_argument("--rounds", type=int, default=3, help="the median of so many counts")
    parser.add_argument("--together", action="store_true", help="start all engines at once, which needs 140 GB")
    args = parser.parse_args()
    caches = args.caches.split(",")
    for group in [caches] if args.together else [[cache] for cache in caches]:
        race(group, args)


if __name__ == "__main__":
    main()
