"""The sections of the speed benchmark that stay in memory, on 1920 x 1080 pixels."""

import time
from collections import Counter
from functools import partial

import numpy as np

import peers
import srflow
from speed_setup import TYPES, Bench, Table, duration
from srflow import simd
from srflow.engine.simplify import join_sweeps
from srflow.simd import LANES
from srflow.stages import Features, Projection, Selection

SCALES = (2, 3, 4)
_WIDTH = 12 * LANES  # Enough independent sums to hide their latency.
_ROUNDS = 20_000_000


def against_peers(bench: Bench) -> Table:
    """Time each method and the peers on grey. Ratios are geometric means over the scales."""
    yield ["Method", *(f"x{scale}" for scale in SCALES), "Against FSRCNN", "Against ECBSR"]
    grey, columns = bench.image("grey"), []
    floats = grey / np.float32(255)
    for scale in SCALES:
        networks = (peer(scale, bench.threads) for peer in (peers.fsrcnn, peers.ecbsr))
        ours = (
            partial(srflow.upscale, grey, scale, m, threads=bench.threads) for m in bench.methods
        )
        columns.append(bench.race(*(partial(network, floats) for network in networks), *ours))
    times = np.transpose(columns)
    names = "FSRCNN", "ECBSR-M4C8", *(f"`{method}`" for method in bench.methods)
    for name, own in zip(names, times, strict=True):
        ratios = np.exp(np.log(times[:2] / own).mean(axis=1))
        yield [name, *map(duration, own), *(f"{ratio:.2f}x" for ratio in ratios)]


def by_type(bench: Bench) -> Table:
    """Time each type of image as a multiple of 8-bit grey, and one thread against all."""
    yield ["Method", "Scale", *TYPES, "One thread against all"]
    images = [bench.image(kind) for kind in TYPES]
    for method in bench.methods:
        for scale in SCALES:
            run = partial(srflow.upscale, scale=scale, method=method, threads=bench.threads)
            grey, *others, one, every = bench.race(
                # One kind of source for all, or a colour mosaic of JPEGs would get other layers.
                *(partial(run, image, source="clean") for image in images),
                partial(run, images[0], threads=1),
                partial(run, images[0]),
            )
            ratios = *(seconds / grey for seconds in others), one / every
            yield [f"`{method}`", f"x{scale}", duration(grey), *(f"{r:.2f}x" for r in ratios)]


def by_stage(bench: Bench) -> Table:
    """Time each stage at x3, on one thread."""
    yield ["Method", "Stage", "ns per input pixel", "Share", "Of the multiply-add limit"]
    grey, values = bench.image("grey"), np.zeros(_WIDTH, np.float32)
    [seconds] = bench.race(partial(_multiply_add_only, values))
    limit = _ROUNDS * values.size / seconds
    srflow.register(stopwatch := _Stopwatch())
    for method in bench.methods:
        runs = []
        for _ in range(bench.turns + 1):
            stopwatch.seconds, stopwatch.work, start = Counter(), Counter(), time.perf_counter()
            srflow.upscale(grey, 3, method, threads=1)
            runs.append((time.perf_counter() - start, stopwatch.seconds))
        total, by_name = min(runs, key=lambda run: run[0])
        by_name["Probe, tiling and Python"] = total - by_name.total()
        for name, seconds in by_name.items():
            work = stopwatch.work[name] * grey.size
            used = f"{work / seconds / limit:.0%}" if work else ""
            yield [
                f"`{method}`",
                name,
                f"{seconds / grey.size * 1e9:.1f}",
                f"{seconds / total:.0%}",
                used,
            ]
    stopwatch.seconds = None


class _Stopwatch:
    """A plugin that wraps every stage in a timer."""

    seconds: Counter | None = None
    work: Counter

    @srflow.hookimpl
    def srflow_stages(self, stages: list[srflow.Stage]) -> None:
        if self.seconds is not None:
            stages[:] = join_sweeps(stages)  # A timer between two stages would part them.
            for stage in stages:
                self.work[_name(stage)] += _multiply_adds(stage)
            stages[:] = [_Timed(stage, self.seconds) for stage in stages]


class _Timed(srflow.Stage):
    def __init__(self, stage: srflow.Stage, seconds: Counter) -> None:
        self.stage, self.seconds = stage, seconds
        self.reads, self.writes, self.zoom = stage.reads, stage.writes, stage.zoom

    def __call__(self, tile: srflow.Tile) -> np.ndarray:
        start = time.perf_counter()
        result = self.stage(tile)
        self.seconds[_name(self.stage)] += time.perf_counter() - start
        return result


def _name(stage: srflow.Stage) -> str:
    return ", ".join(type(part).__name__ for part in getattr(stage, "stages", [stage]))


def _multiply_adds(stage: srflow.Stage) -> int:
    """Count a stage's useful multiply-adds for each input pixel, where that is simple."""
    match stage:
        case Features(bank=bank):
            return sum(np.count_nonzero(f) for f in (bank.luma, bank.estimate) if f is not None)
        case Selection(selector=tree) if hasattr(tree, "axes"):
            return tree.levels * tree.axes[0].size
        case Projection(weights=weights, channels=channels):
            return weights.shape[2] * 9 * channels
    return 0


@simd.kernel
def _multiply_add_only(values: np.ndarray) -> None:
    """Do nothing but multiply-adds on registers."""
    total, factor = simd.load(values, 0, 0, _WIDTH), simd.load(values, 0, 0, LANES)
    for _ in range(_ROUNDS):
        total = simd.multiply_add(factor, factor, total)
    simd.store(values, 0, 0, total)
