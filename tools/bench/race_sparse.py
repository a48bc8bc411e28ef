"""Races sparse MLA against FlashMLA, and the indexer's top-k against torch.topk, in one process.

    python tools/bench/race_sparse.py [REGEX] [--libraries FOLDER]

The workloads and the method are those of race.py. FlashMLA is the file _flashmla_C.abi3.so of vLLM's wheel.
"""

import collections
import sys
from collections.abc import Callable

import race
import race_timing
import torch
from race_inputs import TOLERANCES, Call, Workload, relative_errors
from race_libraries import FLASHMLA, LATENT, ROPE
from race_peers import compile_ahead, kernels

import attnjit

SCALE_BLOCK = 128
FLASHMLA_HEADS = 64  # It takes a multiple of this.


class PagedBatch:
    """Requests of equal lengths on shuffled pages."""

    def __init__(self, workload: Workload, device: str) -> None:
        self.spec, self.requests = workload.spec, len(workload.requests)
        self.q_len, self.kv_len = workload.requests[0]
        self.tokens, self.page_size = self.requests * self.q_len, self.spec["page_size"]
        self.count, self.pages = self.spec["select"]["count"], self.requests * self.kv_len // self.page_size
        self.table = torch.randperm(self.pages, dtype=torch.int32, device=device).view(self.requests, -1)
        self.batch = attnjit.Batch(
            q_indptr=torch.arange(0, self.tokens + 1, self.q_len, dtype=torch.int32, device=device),
            kv_lens=self.table.new_full((self.requests,), self.kv_len),
            page_table=self.table,
        )

    def kernels(self, operation: str) -> attnjit.Dispatch:
        return kernels(attnjit.Spec(self.spec), self.table.is_cuda, operation)


def records_of(keys: torch.Tensor) -> torch.Tensor:
    """FlashMLA's 656 bytes for each key. Its scales are powers of two."""
    blocks = keys[..., :LATENT].unflatten(-1, (-1, SCALE_BLOCK))
    scales = (blocks.abs().amax(-1, keepdim=True).float() / 448).log2().ceil().exp2()
    codes = (blocks / scales.bfloat16()).to(torch.float8_e4m3fn)
    return torch.cat([x.view(torch.uint8) for x in (codes.flatten(-2), scales.flatten(-2), keys[..., LATENT:])], -1)


class LatentInputs(PagedBatch):
    """Random queries, keys and lists. `slots` has the lists as rows of the cache."""

    def __init__(self, workload: Workload, device: str) -> None:
        super().__init__(workload, device)
        self.heads, self.quantised = self.spec["heads"], bool(self.spec.get("kv_scales"))
        self.q = torch.randn(self.tokens, self.heads, LATENT + ROPE, dtype=torch.bfloat16, device=device)
        self.cache = self.q.new_empty(self.pages, self.page_size, 1, LATENT + ROPE).normal_()
        self.cache = records_of(self.cache) if self.quantised else self.cache
        keys = torch.rand(self.tokens, self.kv_len, device=device).topk(self.count).indices.view(self.requests, -1)
        slots = self.table.gather(1, keys // self.page_size) * self.page_size + keys % self.page_size
        self.selected, self.slots = (x.int().view(self.tokens, 1, self.count) for x in (keys, slots))

    def views(self, cache: torch.Tensor) -> dict[str, torch.Tensor]:
        if not self.quantised:
            return {"k": cache}
        codes, scales, tail = cache.split([LATENT, 4 * LATENT // SCALE_BLOCK, 2 * ROPE], -1)
        return {
            "k": codes.view(torch.float8_e4m3fn),
            "k_block_scales": scales.view(torch.float32),
            "k_tail": tail.view(torch.bfloat16),
        }

    def flops(self) -> int:
        return int(2 * self.selected.numel() * self.heads * (2 * LATENT + ROPE))

    def bytes(self) -> int:
        rows = self.tokens * self.heads * (2 * LATENT + ROPE)
        return int(self.slots.unique().numel() * self.cache[0, 0].nbytes + 2 * rows + self.selected.nbytes)

    def _attend(self, token: int) -> torch.Tensor:
        k, *rest = (x.double() for x in self.views(self.cache.flatten(0, 2)[self.slots[token, 0]]).values())
        if rest:
            k = torch.cat([k * rest[0].repeat_interleave(SCALE_BLOCK, -1), rest[1]], -1)
        return torch.softmax(self.q[token].double() @ k.T * self.spec["scale"], -1) @ k[:, :LATENT]

    def errors(self, out: torch.Tensor) -> torch.Tensor:
        tokens = sorted({n * (self.tokens - 1) // 15 for n in range(16)})
        expected = torch.stack([self._attend(token) for token in tokens])
        return relative_errors(out.reshape(self.tokens, -1, LATENT)[tokens, : self.heads], expected)

    def tolerance(self, contestant: str) -> float:
        return TOLERANCES["bf16"]


def ours(x: LatentInputs) -> Call:
    attention, capacity = x.kernels("attention"), attnjit.Capacity(x.requests, x.tokens, max_q_len=x.q_len)
    step = attention.schedule(x.batch, capacity, x.q.new_empty(attention.workspace_bytes(capacity), dtype=torch.uint8))
    out, views = x.q.new_empty(x.tokens, x.heads, LATENT), x.views(x.cache)

    def call() -> torch.Tensor:
        attention.run(step, q=x.q, out=out, selected=x.selected, **views)
        return out

    return call


def flash_mla(x: LatentInputs) -> Call:
    """Padding its heads and turning positions into slots are not timed, and neither is its schedule."""
    q = torch.nn.functional.pad(x.q, (0, 0, 0, -x.heads % FLASHMLA_HEADS))
    ops, scale = torch.ops._flashmla_C, x.spec["scale"]
    if not x.quantised:
        return lambda: ops.sparse_prefill_fwd(q, x.cache.flatten(0, 1), x.slots, scale, LATENT, None, None, None)[0]
    given = (q.unflatten(0, (x.requests, -1)), x.cache, x.slots.view(x.requests, x.q_len, -1), None, None)
    rest = (None, None, None, LATENT, scale, None)
    schedule = ops.sparse_decode_fwd(*given, None, None, *rest)[2:]
    return lambda: ops.sparse_decode_fwd(*given, *schedule, *rest)[0]


def indexer_call(x: PagedBatch) -> Call:
    """A `select` over a random FP8 index cache, whose pages hold their codes and then their scales."""
    heads, dim, device = x.spec["indexer"]["heads"], x.spec["indexer"]["head_dim"], x.table.device
    q = torch.randn(x.tokens, heads, dim, device=device).to(torch.float8_e4m3fn)
    weights = torch.randn(x.tokens, heads, device=device)
    cache = q.new_empty(x.pages, x.page_size * (dim + 4), dtype=torch.uint8)
    k = cache[:, : x.page_size * dim].view(torch.float8_e4m3fn).unflatten(1, (-1, 1, dim))
    scales = cache[:, x.page_size * dim :].view(torch.float32).unflatten(1, (-1, 1, 1)).uniform_(0.5, 1)
    k.copy_(torch.randn(k.shape, device=device))
    indexer, selected = x.kernels("select"), x.table.new_empty(x.tokens, 1, x.count)
    workspace = cache.new_empty(indexer.select_workspace_bytes(x.tokens, x.kv_len))

    def call() -> torch.Tensor:
        indexer.select(
            x.batch, q=q, weights=weights, k=k, k_block_scales=scales, selected=selected, workspace=workspace
        )
        return selected

    return call


def kernel_shares(replay: Callable[[], object]) -> dict[str, float]:
    """Kernels overlap at their starts, so each is charged with the time since the one before it ended."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        replay()
    ends = sorted(
        (e.time_range.end, e.time_range.start, e.name) for e in profile.events() if e.name in ("score", "pick")
    )
    shares: dict[str, float] = collections.defaultdict(float)
    for (end, _, name), before in zip(ends, [ends[0][1], *(end for end, _, _ in ends)], strict=False):
        shares[name] += (end - before) / (ends[-1][0] - ends[0][1])
    return shares


def race_indexer(workload: Workload) -> str:
    x = PagedBatch(workload, "cuda")
    scores = torch.randn(x.tokens, x.kv_len, device="cuda")
    calls: dict[str, Call] = {"select": indexer_call(x), "topk": lambda: scores.topk(x.count, sorted=False).indices}
    repeats = max(1, 2**26 // scores.numel())
    graphs = {name: race_timing.Graph([call], repeats) for name, call in calls.items()}
    times = race_timing.in_bursts(graphs)
    shares = kernel_shares(graphs["select"].burst)
    score, pick = (times["select"] * shares[name] for name in ("score", "pick"))
    indexer = x.spec["indexer"]
    flops = 2 * x.tokens * (x.kv_len - (x.q_len - 1) / 2) * indexer["heads"] * indexer["head_dim"]
    return (
        f"{workload.name}: select {times['select']:.1f} µs, of which score {score:.1f} ({flops / score / 1e6:.0f} "
        f"TFLOP/s) and pick {pick:.1f}; torch.topk {times['topk']:.1f} ({times['topk'] / pick:.2f} times pick)"
    )


def main() -> int:
    parser = race.common_arguments(__doc__)
    parser.add_argument("--flashmla", metavar="LIBRARY", help="FlashMLA's file, in place of --libraries")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("there is no GPU")
    peers = {"attnjit": ours}
    if library := args.flashmla or (args.libraries and args.libraries / FLASHMLA):
        torch.ops.load_library(str(library))
        peers["flashmla"] = flash_mla

    workloads = [w for w in race.listed(args.attnjit, args.pattern) if w.spec.get("select") and w.spec["shared_kv"]]
    compile_ahead(workloads)
    rows = (race.race(w, LatentInputs, peers, args.sustained) for w in workloads if w.operation == "attention")
    status = race.run_races(args, rows, list(peers))
    for workload in workloads:
        if workload.operation == "select":
            print(race_indexer(workload), flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
