"""Differentiable calls on PyTorch tensors, which the daemon computes in both directions.

>>> F = convd.torch.Functions()
>>> F.conv2d(x, weight, padding="same").sum().backward()
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from ._arrays import standalone
from ._calls import Inputs, each_tensor, map_tensors
from ._client import Client
from ._functional import Functional

__all__ = ["Functions"]

_DIFFERENTIABLE = ("conv", "max_pool", "avg_pool", "adaptive_", "pad", "im2col", "col2im")


class Functions(Functional[Tensor]):
    """Has a client's calls. Convolutions, poolings, pad, im2col and col2im have gradients of
    every order (adaptive max pooling, the first). Results go to the first tensor's device."""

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
        if op.endswith("backward") or not op.startswith(_DIFFERENTIABLE):
            raise NotImplementedError(f"{op} has no gradient here: detach its inputs")
        source = given["input"]
        if not isinstance(source, Tensor):
            source = torch.as_tensor(standalone("input", source))
        if op.startswith("conv"):
            return {"output": _Convolution.apply(call, source, given["weight"], given.get("bias"))}
        if "max_pool" in op:
            output, indices = _MaxPool.apply(call, source)
            return {"output": output, "indices": indices}
        return {"output": _Linear.apply(_Map(call), _adjoint(call, source.shape), source)}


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
        tensors = _tensors_of({**inputs, "indices": None})
        params = dict(self.params)
        if params.get("dtype") is not None:
            params["dtype"] = str(params["dtype"]).removeprefix("torch.")
        elif tensors and all(tensor.dtype == torch.bfloat16 for tensor in tensors):
            params["dtype"] = "bfloat16"
        arrays = {name: map_tensors(_to_numpy, value) for name, value in inputs.items()}
        results = {}
        for name, array in self.client._run(self.op, arrays, params, outputs).items():
            narrow = params.get("dtype") == "bfloat16" and name != "indices"
            results[name] = torch.from_numpy(array).to(
                tensors[0].device if tensors else None, torch.bfloat16 if narrow else None
            )
        return results

    def backward(self, **params: Any) -> "_Call":
        return replace(self, op=f"{self.op}_backward", params={**self.params, **params})


def _to_numpy(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    # NumPy has no bfloat16, and float32 holds it exactly.
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)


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
