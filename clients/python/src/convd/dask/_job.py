"""One op on Dask arrays, as a task for each block."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np

from .._calls import Inputs
from .._safetensors import Array
from . import _tiles
from ._axis import Block, spans
from ._replicas import Replicas
from ._split import Split

# What a window that lies wholly in the padding gives.
_EMPTY_WINDOW = {("max_pool", "output"): -np.inf, ("max_pool", "indices"): -1}


@dataclass(frozen=True)
class _BlockCall:
    replicas: Replicas
    turn: int
    op: str
    names: Sequence[str]
    references: Mapping[str, str]
    params: Mapping[str, Any]
    blocks: Sequence[Block]
    sizes: Sequence[int]

    def __call__(self, *tiles: Array) -> dict[str, Array]:
        inputs: Inputs = {**dict(zip(self.names, tiles)), **self.references}
        results = self.replicas.call(self.turn, lambda c: c.run(self.op, inputs, **self.params))
        if "indices" in results:
            results["indices"] = self._in_whole_input(results["indices"])
        if "grad_weight" in results:
            results["grad_weight"] = results["grad_weight"][None]
        return results

    def _in_whole_input(self, indices: Array) -> Array:
        shape = [block.wide[1] - block.wide[0] for block in self.blocks]
        local = np.unravel_index(indices.clip(0).ravel(), shape)
        shifted = [at + block.wide[0] for at, block in zip(local, self.blocks)]
        whole = np.ravel_multi_index(tuple(shifted), self.sizes)
        return np.where(indices < 0, -1, np.reshape(whole, indices.shape))


class Job(Split):
    """Makes the tasks, and joins their results."""

    def results(self) -> dict[str, da.Array]:
        # Summed here, because the halos of a transposed convolution would count twice.
        by_block = [name for name in self.outputs if name != "grad_bias"]
        compute = self._run_blocks if self.reads_data else self._read_only_padding
        results = compute(by_block) if by_block else {}
        if "grad_bias" in self.outputs:
            results["grad_bias"] = self._bias_gradient()
        return results

    def _dtype_of(self, output: str) -> str:
        return (
            "int64" if output == "indices" else self.params["dtype"].replace("bfloat16", "float32")
        )

    def _block_call(self, turn: int, position: Sequence[int], outputs: Sequence[str]) -> _BlockCall:
        blocks = [each[index] for each, index in zip(self.blocks, position[2:])]
        params = self.params | {"layout": "channels_first", "outputs": outputs}
        params |= {"padding": [block.padding for block in blocks]}
        if self.pooling:
            params["ceil_mode"] = True
        if self.transposed:
            params["output_padding"] = None
        if self.backward:
            params["input_shape"] = self._tile_shape("input", position)
        sizes = [axis.size for axis in self.axes]
        names = list(self.arrays)
        return _BlockCall(
            self.replicas, turn, self.op, names, self.references, params, blocks, sizes
        )

    def _tile_shape(self, name: str, position: Sequence[int]) -> list[int]:
        return [axis[i][1] - axis[i][0] for axis, i in zip(self.tilings[name], position)]

    def _run_blocks(self, outputs: Sequence[str]) -> dict[str, da.Array]:
        tiled = self.arrays | {
            name: _tiles.retile(array, _tiles.tiling_of(array), self.tilings[name])
            for name, array in self.activations().items()
        }
        positions = _tiles.positions(self.tilings["input"])
        # A block that is too large fails now.
        first_tiles = {name: [each[0] for each in array.chunks] for name, array in tiled.items()}
        self.plan(first_tiles, self._block_call(0, positions[0], outputs).params)
        name, tasks = _tiles.fresh_name(self.op), {}
        for turn, position in enumerate(positions):
            keys = [
                (array.name, *(position if key in self.tilings else [0] * array.ndim))
                for key, array in tiled.items()
            ]
            tasks[(name, *position)] = (self._block_call(turn, position, outputs), *keys)
        calls = _tiles.array_of(name, tasks, list(tiled.values()), self.tilings["input"], object)
        return {name: self._collect(calls, name) for name in outputs}

    def _collect(self, calls: da.Array, output: str) -> da.Array:
        dtype = self._dtype_of(output)
        name, pick = _tiles.fresh_name(output), operator.itemgetter(output)
        positions = _tiles.positions(self.tilings["input"])
        picks = [(pick, (calls.name, *position)) for position in positions]
        if output == "grad_weight":
            tiling = [spans([1] * len(picks)), *([(0, size)] for size in self.weight_shape)]
        else:
            tiling = self.tilings[output]
        tasks = {(name, *place): task for place, task in zip(_tiles.positions(tiling), picks)}
        tiles = _tiles.array_of(name, tasks, [calls], tiling, dtype)
        if output == "grad_weight":
            total: da.Array = tiles.sum(axis=0, dtype=np.float64).astype(dtype)
            return total
        whole = self._add_up(tiles, tiling) if self.is_wide(output) else self._fill(tiles, output)
        return self._finish(whole, output)

    def _read_only_padding(self, outputs: Sequence[str]) -> dict[str, da.Array]:
        """No result depends on the input's values, so no block is sent."""
        results = {}
        for output in outputs:
            dtype = self._dtype_of(output)
            if output == "grad_weight":
                results[output] = da.zeros(self.weight_shape, dtype=dtype)
                continue
            sizes = [axis.size if self.is_wide(output) else axis.windows for axis in self.axes]
            shape = [self.batch, self.channels_of(output), *sizes]
            value = _EMPTY_WINDOW.get((self.family, output), 0)
            results[output] = self._finish(da.full(shape, value, dtype=dtype), output)
        return results

    def _finish(self, whole: da.Array, output: str) -> da.Array:
        if output == "grad_input":
            return self._input_gradient(whole)
        if self.late_bias is not None:
            whole = whole + self.late_bias.astype(whole.dtype).reshape(-1, *[1] * self.rank)
        return self.output_form.from_standard(whole)

    def _add_up(self, tiles: da.Array, tiling: _tiles.Tiling) -> da.Array:
        plain_chunks = [
            list(zip(starts, [*starts[1:], axis.size]))
            for axis, each in zip(self.axes, tiling[2:])
            for starts in [sorted({0, *(start for start, _ in each)})]
        ]
        return _tiles.retile(tiles, tiling, [*tiling[:2], *plain_chunks])

    def _fill(self, tiles: da.Array, output: str) -> da.Array:
        """Adds the pooling windows that were left out for holding only padding."""
        gaps = [
            (b[0].narrow[0], a.windows - b[-1].narrow[1]) for a, b in zip(self.axes, self.blocks)
        ]
        if not any(map(any, gaps)):
            return tiles
        value = _EMPTY_WINDOW.get((self.family, output), 0)
        filled: da.Array = da.pad(tiles, [(0, 0), (0, 0), *gaps], constant_values=value)
        return filled

    def _input_gradient(self, gradient: da.Array) -> da.Array:
        for number, sources in self.borders.items():
            gradient = _tiles.fold_borders(gradient, number, sources)
        if self.input_chunks:
            gradient = gradient.rechunk(self.input_chunks)
        return self.input_form.from_standard(gradient)

    def _bias_gradient(self) -> da.Array:
        gradient = self.arrays["grad_output"]
        axes = (0, *range(2, gradient.ndim)) if "o" in self.filter else None
        dtype = self._dtype_of("grad_bias")
        total: da.Array = gradient.sum(axes, dtype=np.float64).reshape(-1).astype(dtype)
        return total
