"""Differentiable calls on PyTorch tensors, which the daemon computes in both directions.

>>> F = convd.torch.Functions()
>>> F.conv2d(x, weight, padding="same").sum().backward()
>>> convd.torch.Model(client, "resnet18")(x).sum().backward()
"""

import itertools
import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from ._arrays import standalone
from ._calls import Inputs, each_tensor, map_tensors
from ._client import Client, GraphLike
from ._functional import Functional
from ._graph import one_step

__all__ = ["Functions", "Model"]

# Their backward ops are called here, and so can be differentiated again, to any order.
_HAS_ADJOINT = re.compile(r"(conv|conv_transpose|(adaptive_)?(max|avg)_pool)\dd|pad|im2col|col2im")
# PyTorch's exporter stores the plain numbers in a module's code, as in x**2, like weights.
_EXPORTED_LITERAL = re.compile(r"val_\d+|scalar_tensor_default(_\d+)?")


class Functions(Functional[Tensor]):
    """Has a client's calls, with gradients. Convolutions, max and average pooling, pad, im2col and
    col2im have those of every order (adaptive max pooling, the first), and other ops the first.
    Results go to the first tensor's device."""

    def __init__(self, client: Client | None = None):
        super().__init__(self._run)
        self._client = client or Client()

    def _run(
        self, op: str, inputs: Inputs, params: Mapping[str, Any], outputs: Sequence[str] | None
    ) -> dict[str, Tensor]:
        given = {name: value for name, value in inputs.items() if value is not None}
        _refuse_unseen_use(op, given)
        call = _Call(self._client, op, params)
        tracked = [tensor for tensor in _tensors_of(given) if tensor.requires_grad]
        if not (tracked and torch.is_grad_enabled()):
            return call.run(given, outputs)
        is_filter = "pool" in op and ("footprint" in given or params.get("padding_mode"))
        if is_filter or not _HAS_ADJOINT.fullmatch(op):
            return call.run_with_rules(given, outputs)
        source = given["input"]
        if not isinstance(source, Tensor):
            source = torch.as_tensor(standalone("input", source))
        if op.startswith("conv"):
            return {"output": _Convolution.apply(call, source, given["weight"], given.get("bias"))}
        if "max_pool" in op:
            output, indices = _MaxPool.apply(call, source)
            return {"output": output, "indices": indices}
        return {"output": _Linear.apply(_Map(call), _adjoint(call, source.shape), source)}


class Model(torch.nn.Module):
    """A stored model. Its forward pass is one request, and so is its backward pass.

    Its parameters are the model's float tensors, under their own names. Those that have changed
    are sent with each request, so an optimiser works, and the stored model stays as it is.
    """

    def __init__(self, client: Client, name: str):
        super().__init__()
        self._client, self._name = client, name
        described = client.describe_model(name)
        self._inputs, self._outputs = list(described["inputs"]), list(described["outputs"])
        self._stored = {
            key: torch.from_numpy(array.copy())
            for key, array in client._stored_tensors(name).arrays.items()
            if array.dtype.kind == "f"
        }
        self._paths = {key: self._add_parameter(key, value) for key, value in self._stored.items()}

    def _add_parameter(self, name: str, value: Tensor) -> str:
        """Gives its path, which is its name unless PyTorch can't have that."""
        is_literal = value.ndim == 0 and _EXPORTED_LITERAL.fullmatch(name)
        parameter = torch.nn.Parameter(value.clone(), requires_grad=not is_literal)
        *parents, last = name.split(".")
        owner: torch.nn.Module = self
        try:
            for parent in parents:
                if parent not in owner._modules:
                    owner.add_module(parent, torch.nn.Module())
                owner = owner.get_submodule(parent)
            owner.register_parameter(last, parameter)
        except KeyError:
            return self._add_parameter(name.replace(".", "_") + "_", value)
        return name

    def forward(self, *inputs: Any, **named: Any) -> Any:
        """Takes the model's inputs in order or by name, and gives its output, or a tuple."""
        if len(inputs) > len(self._inputs) or named.keys() & self._inputs[: len(inputs)]:
            raise TypeError(f"{self._name} takes {', '.join(self._inputs)}, once each")
        given = dict(zip(self._inputs, inputs, strict=False)) | named
        _refuse_unseen_use(self._name, given)
        weights = {key: attrgetter(path)(self) for key, path in self._paths.items()}
        unsent = {key for key, value in weights.items() if _is_same(value, self._stored[key])}
        job = _Job(
            self._client, self._name, _dtype_for(given), frozenset(weights), unsent - {*given}
        )
        results = job.run(weights | given)
        ordered = tuple(results[name] for name in self._outputs)
        return ordered[0] if len(ordered) == 1 else ordered


def _is_same(tensor: Tensor, stored: Tensor) -> bool:
    return tensor.dtype == stored.dtype and torch.equal(tensor.cpu(), stored)


def _dtype_for(inputs: Mapping[str, Any]) -> str | None:
    """The daemon can't tell bfloat16 from what NumPy sends, and a model has a dtype of its own."""
    types = {tensor.dtype for tensor in _tensors_of(inputs) if tensor.is_floating_point()}
    return (
        "bfloat16" if types == {torch.bfloat16} else "float64" if torch.float64 in types else None
    )


def _tensors_of(inputs: Mapping[str, Any]) -> list[Tensor]:
    values = (item for value in inputs.values() for item in each_tensor(value))
    return [value for value in values if isinstance(value, Tensor)]


def _refuse_unseen_use(op: str, inputs: Mapping[str, Any]) -> None:
    """PyTorch can't see into the daemon, and would take a result for a constant."""
    if torch.jit.is_tracing() or get_proxy_mode() is not None:  # type: ignore[attr-defined]
        raise RuntimeError(
            f"{op} runs on a daemon, which can't be traced: a trace would hold this one result. "
            "Trace a model that uses torch.nn.functional."
        )
    if any(unpack_dual(tensor).tangent is not None for tensor in _tensors_of(inputs)):
        raise NotImplementedError(f"{op} has no forward-mode gradient here")


@dataclass(frozen=True)
class _Call:
    client: Client
    op: str
    params: Mapping[str, Any]

    def run(self, inputs: Mapping[str, Any], outputs: Sequence[str] | None) -> dict[str, Tensor]:
        params = {**self.params, "dtype": self.dtype(inputs)}
        arrays = {name: map_tensors(_to_numpy, value) for name, value in inputs.items()}
        return _to_torch(
            self.client._run(self.op, arrays, params, outputs), inputs, params["dtype"]
        )

    def run_with_rules(
        self, inputs: Mapping[str, Any], outputs: Sequence[str] | None
    ) -> dict[str, Tensor]:
        """As a graph of one step, which the daemon differentiates."""
        if outputs is None:
            with torch.no_grad():
                outputs = list(self.run(inputs, None))
        graph, tensors = one_step(self.op, inputs, self.params, outputs)
        return _Job(self.client, graph, self.dtype(inputs)).run(tensors)

    def dtype(self, inputs: Mapping[str, Any]) -> str | None:
        if self.params.get("dtype") is not None:
            return str(self.params["dtype"]).removeprefix("torch.")
        return "bfloat16" if _dtype_for(inputs) == "bfloat16" else None

    def backward(self, **params: Any) -> "_Call":
        return replace(self, op=f"{self.op}_backward", params={**self.params, **params})


def _to_numpy(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    # NumPy has no bfloat16, and float32 holds it exactly.
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)


def _to_torch(
    arrays: Mapping[str, Any], inputs: Mapping[str, Any], dtype: str | None
) -> dict[str, Tensor]:
    device = next((tensor.device for tensor in _tensors_of(inputs)), None)
    return {
        name: torch.from_numpy(array).to(
            device, torch.bfloat16 if dtype == "bfloat16" and array.dtype.kind == "f" else None
        )
        for name, array in arrays.items()
    }


@dataclass(frozen=True)
class _Job:
    """A graph or a stored model, whose gradients come from the daemon's own rules."""

    client: Client
    graph: GraphLike | str
    dtype: str | None
    weights: Set[str] = frozenset()  # Stored ones, which may have no gradient.
    unsent: Set[str] = frozenset()  # Those of them that the daemon has.

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Tensor]:
        names: list[str] = []
        results = _Forward.apply(self, inputs, names, *_tensors_of(inputs))
        return dict(zip(names, results, strict=True))

    def request(self, inputs: Mapping[str, Any], **keys: Any) -> dict[str, Tensor]:
        sent = {name: value for name, value in inputs.items() if name not in self.unsent}
        arrays = {name: _to_numpy(value) for name, value in sent.items()}
        results = self.client.run_graph(self.graph, arrays, dtype=self.dtype, **keys)
        return _to_torch(results, sent, self.dtype)


class _Forward(torch.autograd.Function):
    """`tensors` are those among `inputs`, and `outputs` gets the names of the results."""

    @staticmethod
    def forward(
        ctx: Any, job: _Job, inputs: Mapping[str, Any], outputs: list[str], *tensors: Tensor
    ) -> tuple[Tensor, ...]:
        results = job.request(inputs)
        outputs += results
        ctx.job, ctx.outputs = job, outputs
        ctx.names = [name for name, value in inputs.items() if isinstance(value, Tensor)]
        ctx.constants = {name: value for name, value in inputs.items() if name not in ctx.names}
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        return tuple(results.values())

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        return None, None, None, *_Backward.apply(ctx, *ctx.saved_tensors, *gradients)


class _Backward(torch.autograd.Function):
    """A function of its own, so that a second gradient is refused, and not taken for zero."""

    @staticmethod
    def forward(ctx: Any, first: Any, *tensors: Tensor | None) -> tuple[Tensor | None, ...]:
        names = [*first.names, *(f"grad_{name}" for name in first.outputs)]
        inputs = dict(zip(names, tensors, strict=True))
        wanted = list(itertools.compress(first.names, first.needs_input_grad[3:]))
        asked = [name for name in wanted if name not in first.job.weights]
        if all(gradient is None for gradient in tensors[len(first.names) :]):
            return (None,) * len(first.names)
        keys = {"gradients": [*asked, "*"]}
        if asked == wanted:
            keys = {"gradients": asked, "outputs": [f"grad_{name}" for name in asked]}
        results = first.job.request(first.constants | inputs, **keys)
        return tuple(results.get(f"grad_{name}") for name in first.names)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        raise NotImplementedError("this op or model has no second gradient here")


@dataclass(frozen=True)
class _Map:
    """An op as a function of one tensor."""

    call: _Call
    argument: str = "input"
    result: str = "output"
    indices: Tensor | None = None

    def __call__(self, tensor: Tensor) -> Tensor:
        inputs = {self.argument: tensor, "indices": self.indices}
        return self.call.run(inputs, [self.result])[self.result]


def _adjoint(call: _Call, shape: Sequence[int]) -> _Map:
    if call.op == "im2col":
        kernel = call.params["kernel_size"]
        sizes = shape[2:] if isinstance(kernel, int) else shape[-len(kernel) :]
        return _Map(replace(call, op="col2im", params={**call.params, "output_size": sizes}))
    if call.op == "col2im":
        kernel, sizes = call.params["kernel_size"], call.params["output_size"]
        kernel = [kernel] * len(sizes) if isinstance(kernel, int) else kernel
        params = {**call.params, "kernel_size": kernel, "output_size": None}
        return _Map(replace(call, op="im2col", params=params))
    backward = call.backward(value=None) if call.op == "pad" else call.backward(input_shape=shape)
    return _Map(backward, "grad_output", "grad_input")


class _Linear(torch.autograd.Function):
    """The gradient of a linear map is its adjoint, whose gradient is the map again."""

    @staticmethod
    def forward(ctx: Any, map: _Map, adjoint: _Map, tensor: Tensor) -> Tensor:
        linear = map
        if map.call.op == "pad":  # Its fill value is a constant, with no part in gradients.
            linear = _Map(replace(map.call, params={**map.call.params, "value": None}))
        ctx.maps = adjoint, linear
        return map(tensor)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        if ctx.maps[0].call.op.startswith("adaptive") and ctx.maps[0].indices is not None:
            raise NotImplementedError("adaptive max pooling has no second gradient here")
        return None, None, _Linear.apply(*ctx.maps, gradients[0])


class _MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, input: Tensor) -> tuple[Tensor, Tensor]:
        results = call.run({"input": input}, ["output", "indices"])
        ctx.call, ctx.shape = call, input.shape
        ctx.save_for_backward(results["indices"])
        ctx.mark_non_differentiable(results["indices"])
        return results["output"], results["indices"]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        (indices,) = ctx.saved_tensors
        call = ctx.call
        scatter = _Map(call.backward(input_shape=ctx.shape), "grad_output", "grad_input", indices)
        second = replace(call, op=f"{call.op}_double_backward")
        gather = _Map(second, "grad_grad_input", "grad_grad_output", indices)
        return None, _Linear.apply(scatter, gather, gradients[0])


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, input: Tensor, weight: Any, bias: Any) -> Tensor:
        _save(ctx, call, weight, input)
        return call.run({"input": input, "weight": weight, "bias": bias}, ["output"])["output"]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        weight, input = _saved(ctx)
        wanted = ctx.needs_input_grad[1:]
        return None, *_ConvolutionGradients.apply(ctx.call, wanted, gradients[0], input, weight)


class _ConvolutionGradients(torch.autograd.Function):
    """A convolution is linear in each operand, so its higher gradients are convolutions too."""

    @staticmethod
    def forward(
        ctx: Any, call: _Call, wanted: Sequence[bool], grad: Tensor, input: Tensor, weight: Any
    ) -> tuple[Tensor | None, ...]:
        _save(ctx, call, weight, input, grad)
        names = ["grad_input", "grad_weight", "grad_bias"]
        inputs = {"grad_output": grad, "input": input, "weight": weight}
        results = call.backward().run(inputs, list(itertools.compress(names, wanted)))
        return tuple(results.get(name) for name in names)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        weight, input, grad = _saved(ctx)
        of_input, of_weight, of_bias = gradients
        of_input = torch.zeros_like(input) if of_input is None else of_input
        grad_grad = _Convolution.apply(ctx.call, of_input, weight, of_bias)
        grad_input = grad_weight = None
        if of_weight is not None:
            grad_grad = grad_grad + _Convolution.apply(ctx.call, input, of_weight, None)
            grad_input, grad_weight, _ = _ConvolutionGradients.apply(
                ctx.call, (True, True, False), grad, of_input, of_weight
            )
        elif ctx.needs_input_grad[4]:
            _, grad_weight, _ = _ConvolutionGradients.apply(
                ctx.call, (False, True, False), grad, of_input, weight
            )
        return None, None, grad_grad, grad_input, grad_weight


def _save(ctx: Any, call: _Call, weight: Any, *tensors: Tensor) -> None:
    """`weight` may be something other than a tensor, such as the name of a stored one."""
    is_tensor = isinstance(weight, Tensor)
    ctx.call, ctx.constant_weight = call, None if is_tensor else weight
    ctx.save_for_backward(weight if is_tensor else None, *tensors)


def _saved(ctx: Any) -> tuple[Any, ...]:
    weight, *tensors = ctx.saved_tensors
    return ctx.constant_weight if weight is None else weight, *tensors
