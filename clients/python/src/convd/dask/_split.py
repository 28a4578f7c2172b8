"""Where one op on Dask arrays is cut."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np

from .._calls import Inputs
from .._json import plain
from .._safetensors import Array
from . import _tiles
from ._axis import Axis, Block, Span, per_axis, spans
from ._operands import Form, filter_sizes, largest_integer, lazy
from ._replicas import Replicas

# Each float type holds every integer up to this one.
_EXACT_UP_TO = {"bfloat16": 2**8, "float16": 2**11, "float32": 2**24, "float64": 2**53}

_SPLITTABLE = re.compile(r"(conv|conv_transpose|max_pool|avg_pool)([123])d(_backward)?")


class Split:
    """Checks an op's operands and cuts it into blocks, with batch and channels first."""

    def __init__(
        self,
        replicas: Replicas,
        op: str,
        inputs: Inputs,
        params: Mapping[str, Any],
        outputs: Sequence[str] | None,
    ):
        match = _SPLITTABLE.fullmatch(op)
        if not match or inputs.get("indices") is not None:
            raise NotImplementedError(f"{op} can't be split{' by its indices' if match else ''}")
        self.replicas, self.op, self.params = replicas, op, plain(params)
        self.family, self.rank, self.backward = match[1], int(match[2]), bool(match[3])
        self.transposed, self.pooling = self.family == "conv_transpose", "pool" in self.family
        self.references = {n: v for n, v in inputs.items() if isinstance(v, str)}
        given = {n: v for n, v in inputs.items() if not isinstance(v, str | None)}
        exact = "dtype" not in self.params
        self.arrays: dict[str, da.Array] = {n: lazy(n, v, exact) for n, v in given.items()}
        self.outputs = list(outputs or self._possible_gradients())
        self.weight_shape = [] if self.pooling else self._shape_of("weight")
        self.filter = {} if self.pooling else self._filter_sizes()
        self._standardise()
        result, padding = self._plan_uncut()
        # Left to themselves, only the blocks that hold a large integer would be widened.
        dtype = result["dtype"]
        if exact and max(map(largest_integer, given.values())) > _EXACT_UP_TO[dtype]:
            dtype = "float64"
        self.params["dtype"] = dtype
        self.axes = self._resolve_axes(result["shape"], padding)
        self.borders = self._add_borders()
        # A long stride can step over a short axis, and leave nothing but padding to read.
        self.reads_data = all(axis.meets_data() for axis in self.axes)
        self.late_bias = self._take_bias() if self.transposed or not self.reads_data else None
        self.blocks = [self._cut(number, axis) for number, axis in enumerate(self.axes, 2)]
        self.batches = max((spans(a.chunks[0]) for a in self.activations().values()), key=len)
        names = "input", "grad_input", "output", "grad_output", "indices"
        self.tilings = {name: self._tiling(name) for name in names}

    def _possible_gradients(self) -> list[str]:
        needs = {"grad_input": "weight", "grad_weight": "input", "grad_bias": "grad_output"}
        return [name for name, need in needs.items() if need in self.arrays | self.references]

    def plan(self, shapes: Mapping[str, Sequence[int]], params: Mapping[str, Any]) -> Any:
        outlines = {
            name: np.broadcast_to(np.zeros((), self.arrays[name].dtype), shape)
            for name, shape in shapes.items()
        }
        inputs: Inputs = {**outlines, **self.references}
        return self.replicas.call(0, lambda client: client.plan(self.op, inputs, **params))

    def _plan_uncut(self) -> tuple[Any, Any]:
        """Has the daemon check and resolve the whole job, which without a batch passes no limit.
        Gives the dtype and shape of a result, and the padding."""
        result = self.outputs[0] if self.backward else "output"
        shapes = {name: (0, *array.shape[1:]) for name, array in self.activations().items()}
        params = self.params | {
            "layout": "channels_first",
            "outputs": sorted({result, *self.outputs}),
        }
        if self.backward:
            params["input_shape"] = [0, self.channels["input"], *self.sizes]
            if (batch := self.arrays["grad_output"].shape[0]) != self.batch:
                raise ValueError(f"grad_output has a batch of {batch}, not {self.batch}")
        plan = self.plan({n: shapes.get(n, a.shape) for n, a in self.arrays.items()}, params)
        return plan["outputs"][result], plan["padding"]

    def _take_bias(self) -> da.Array | None:
        """For where blocks can't add it: a transposed convolution's overlap."""
        if "bias" in self.references:
            self.arrays["bias"] = da.asarray(self._fetch(self.references.pop("bias")))
        return self.arrays.pop("bias", None)

    def _fetch(self, reference: str) -> Array:
        bundle, _, tensor = reference.partition("/")
        return self.replicas.call(0, lambda client: client._stored_tensors(bundle)).arrays[tensor]

    def _shape_of(self, name: str) -> list[int]:
        if name in self.arrays:
            return list(self.arrays[name].shape)
        if name == "weight" and name in self.references:
            return list(self._fetch(self.references[name]).shape)
        if f"{name}_shape" not in self.params:
            raise ValueError(f"{self.op} needs an array as {name}, or {name}_shape")
        return list(self.params[f"{name}_shape"])

    def _filter_sizes(self) -> dict[str, int]:
        order = self.params.get("weight_layout")
        return filter_sizes(self.weight_shape, self.rank, order, self.transposed)

    def activations(self) -> dict[str, da.Array]:
        return {name: self.arrays[name] for name in ("input", "grad_output") if name in self.arrays}

    def _standardise(self) -> None:
        shape, layout = self._shape_of("input"), self.params.get("layout", "channels_first")
        bare_filter = len(self.weight_shape) == self.rank
        if bare_filter and len(shape) > self.rank and "layout" not in self.params:
            raise ValueError("a bare weight needs a layout, to tell the channel axis")
        output_axes = max(len(shape), self.rank + ("o" in self.filter))
        self.input_form = Form(len(shape), self.rank, layout)
        self.output_form = Form(output_axes, self.rank, layout)
        self.batch, channels, *self.sizes = self.input_form.standard_shape(shape)
        scale = self.params.get("groups", 1) if self.transposed else 1
        self.channels = {"input": channels, "output": self.filter.get("o", channels) * scale}
        for name, array in self.arrays.items():
            form = {"input": self.input_form, "grad_output": self.output_form}.get(name)
            self.arrays[name] = form.to_standard(array) if form else array.rechunk(-1)
        self.input_chunks = self.arrays["input"].chunks if "input" in self.arrays else None

    def _resolve_axes(self, shape: Sequence[int], padding: Any) -> list[Axis]:
        def setting(name: str, default: Any) -> list[int]:
            return per_axis(self.params.get(name) or default, self.rank)

        letters = "dhw"[-self.rank :]
        kernel = setting("kernel_size", 1) if self.pooling else [self.filter[x] for x in letters]
        strides = setting("stride", kernel if self.pooling else 1)
        reaches = [step * (size - 1) + 1 for size, step in zip(kernel, setting("dilation", 1))]
        results = (self.arrays["grad_output"].shape if self.backward else shape)[2:]
        wide, narrow = (results, self.sizes) if self.transposed else (self.sizes, results)
        paddings = [(before, after) for before, after in padding]
        return list(map(Axis, wide, narrow, reaches, strides, paddings))

    def _add_borders(self) -> dict[int, tuple[Array, Array]]:
        """A padding mode reads far ends of the array, so it is applied before the cutting."""
        mode = self.params.get("padding_mode", "zeros").lower()
        if self.family != "conv" or mode in ("zeros", "constant"):
            return {}
        del self.params["padding_mode"]
        axes = dict(enumerate(self.axes, 2))
        borders = {n: _tiles.border_sources(mode, a.size, a.padding) for n, a in axes.items()}
        self.axes = [replace(a, size=a.size + sum(a.padding), padding=(0, 0)) for a in self.axes]
        if "input" in self.arrays:
            for number, sources in borders.items():
                self.arrays["input"] = _tiles.add_borders(self.arrays["input"], number, sources)
        return borders

    def _cut(self, number: int, axis: Axis) -> list[Block]:
        options = [
            axis.cuts_for(array.chunks[number])
            if self.is_wide(name)
            else [start for start, _ in spans(array.chunks[number])]
            for name, array in self.activations().items()
        ]
        extent = axis.touching() if self.pooling else (0, axis.windows)
        finest = max(options, key=len)
        return axis.blocks(finest, extent)

    def is_wide(self, name: str) -> bool:
        return name.endswith("input") != self.transposed

    def channels_of(self, name: str) -> int:
        return self.channels["input" if name.endswith("input") else "output"]

    def _tiling(self, name: str) -> list[list[Span]]:
        channels = self.channels_of(name)
        side = operator.attrgetter("wide" if self.is_wide(name) else "narrow")
        return [self.batches, [(0, channels)], *(list(map(side, each)) for each in self.blocks)]
