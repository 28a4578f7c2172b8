"""Dask arrays whose chunks are tiles of a larger picture, which may overlap or leave gaps."""

import bisect
import functools
import itertools
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from .._safetensors import Array
from ._axis import Span, spans

# For each axis, where its tiles lie, in rising order.
Tiling = Sequence[Sequence[Span]]
Region = tuple[slice, ...]


def tiling_of(array: da.Array) -> list[list[Span]]:
    return [spans(chunks) for chunks in array.chunks]


def positions(tiling: Tiling) -> list[tuple[int, ...]]:
    return list(itertools.product(*(range(len(axis)) for axis in tiling)))


def fresh_name(label: str) -> str:
    return f"{label}-{uuid.uuid4().hex}"


def array_of(
    name: str, tasks: Mapping[Any, Any], sources: Sequence[Any], tiling: Tiling, dtype: Any
) -> da.Array:
    graph = HighLevelGraph.from_collections(name, dict(tasks), dependencies=sources)
    chunks = tuple(tuple(stop - start for start, stop in axis) for axis in tiling)
    return da.Array(graph, name, chunks, dtype=dtype)


def retile(array: da.Array, source: Tiling, target: Tiling) -> da.Array:
    """Gives each target tile the sum of the source tiles' parts that lie in it.

    From plain chunks this adds halos. Back to plain chunks it adds up what the halos hold.
    """
    if list(map(list, source)) == list(map(list, target)):
        return array
    name = fresh_name("retile")
    overlaps = [[_overlaps(have, span) for span in want] for have, want in zip(source, target)]
    tasks: dict[Any, Any] = {}
    for position in positions(target):
        keys, places = [], []
        for parts in itertools.product(*(axis[i] for axis, i in zip(overlaps, position))):
            tile, taken, placed = zip(*parts)
            # A task of its own, so that only the halo crosses the network, not its whole chunk.
            keys.append((f"part-{name}", *position, *tile))
            tasks[keys[-1]] = (functools.partial(_take, taken), (array.name, *tile))
            places.append(placed)
        shape = [axis[i][1] - axis[i][0] for axis, i in zip(target, position)]
        tasks[(name, *position)] = (functools.partial(_sum, shape, array.dtype, places), *keys)
    return array_of(name, tasks, [array], target, array.dtype)


def _overlaps(source: Sequence[Span], target: Span) -> list[tuple[int, slice, slice]]:
    """Each source tile that meets the target, with the common part as each of them sees it."""
    low, high = target
    found = []
    for number in range(bisect.bisect_right(source, low, key=lambda span: span[1]), len(source)):
        start, stop = source[number]
        if start >= high:
            break
        first, end = max(start, low), min(stop, high)
        found.append((number, slice(first - start, end - start), slice(first - low, end - low)))
    return found


def _take(region: Region, tile: Array) -> Array:
    return np.asarray(tile)[region]


def _sum(shape: Sequence[int], dtype: Any, places: Sequence[Region], *parts: Array) -> Array:
    total = np.zeros(shape, dtype)
    for place, part in zip(places, parts):
        total[place] += part
    return total


_SOURCES: dict[str, Callable[[Array, int], Array]] = {
    "reflect": lambda at, size: np.where(at < 0, -at, 2 * size - 2 - at),
    "symmetric": lambda at, size: np.where(at < 0, -at - 1, 2 * size - 1 - at),
    "replicate": lambda at, size: at.clip(0, size - 1),
    "circular": lambda at, size: at % size,
}


def border_sources(mode: str, size: int, padding: Span) -> tuple[Array, Array]:
    """Which elements a padding mode repeats before an axis, and after it."""
    before, after = np.arange(-padding[0], 0), np.arange(size, size + padding[1])
    return _SOURCES[mode](before, size), _SOURCES[mode](after, size)


def add_borders(array: da.Array, axis: int, sources: tuple[Array, Array]) -> da.Array:
    before, after = ([da.take(array, each, axis)] if len(each) else [] for each in sources)
    bordered: da.Array = da.concatenate([*before, array, *after], axis)
    return bordered


def fold_borders(gradient: da.Array, axis: int, sources: tuple[Array, Array]) -> da.Array:
    """The adjoint of `add_borders`."""

    def part(array: da.Array, start: int, stop: int) -> Any:
        return array[(*[slice(None)] * axis, slice(start, stop))]

    start, stop = len(sources[0]), gradient.shape[axis] - len(sources[1])
    inner: da.Array = part(gradient, start, stop)
    for each, offset in zip(sources, (0, stop)):
        if len(each):
            low, high = int(each.min()), int(each.max()) + 1
            border = part(gradient, offset, offset + len(each)).rechunk({axis: -1})
            chunks = (*border.chunks[:axis], (high - low,), *border.chunks[axis + 1 :])
            scatter = functools.partial(_scatter, axis, each - low, high - low)
            folded = border.map_blocks(scatter, chunks=chunks, meta=border._meta)
            pieces = part(inner, 0, low), part(inner, low, high) + folded, part(inner, high, stop)
            inner = da.concatenate([piece for piece in pieces if piece.shape[axis]], axis)
    return inner


def _scatter(axis: int, targets: Array, size: int, tile: Array) -> Array:
    total = np.zeros((*tile.shape[:axis], size, *tile.shape[axis + 1 :]), tile.dtype)
    np.add.at(total.swapaxes(0, axis), targets, tile.swapaxes(0, axis))
    return total
