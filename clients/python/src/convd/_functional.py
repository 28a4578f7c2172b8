"""The ops as calls that read like torch.nn.functional.

A param left as None takes the daemon's default, which is PyTorch's. Keywords beyond PyTorch's
(layout, weight_layout, padding_mode, flip, dtype, algorithm, input_shape, ...) go to the daemon
as they are. `T` is what a call gives: an array from a client, a value's name from a graph.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar, overload

from numpy.typing import ArrayLike

T = TypeVar("T")

# Values, or the name of a stored tensor ("bundle/tensor").
Tensor = ArrayLike | str
PerAxis = int | Sequence[int]
Padding = int | str | Sequence[int] | Sequence[Sequence[int]]

Inputs = Mapping[str, Tensor | None]
# Takes an op, its inputs, its params, and the outputs to compute (None for all).
Apply = Callable[[str, Inputs, Mapping[str, Any], Sequence[str] | None], Mapping[str, T]]


class _Op(Generic[T]):
    def __init__(self, apply: Apply[T], name: str):
        self._apply = apply
        self._name = name

    def __repr__(self) -> str:
        return f"<convd op {self._name}>"

    def _one(self, inputs: Inputs, params: Mapping[str, Any], output: str = "output") -> T:
        return self._apply(self._name, inputs, params, [output])[output]

    def _maximum(self, input: Tensor, params: Mapping[str, Any], indices: bool) -> T | tuple[T, T]:
        if not indices:
            return self._one({"input": input}, params)
        outputs = self._apply(self._name, {"input": input}, params, ["output", "indices"])
        return outputs["output"], outputs["indices"]


class Conv(_Op[T]):
    def __call__(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: PerAxis | None = None,
        padding: Padding | None = None,
        dilation: PerAxis | None = None,
        groups: int | None = None,
        **params: Any,
    ) -> T:
        """Cross-correlates `input` with `weight`, which is (out, in / groups, *kernel)."""
        params.update(stride=stride, padding=padding, dilation=dilation, groups=groups)
        return self._one({"input": input, "weight": weight, "bias": bias}, params)


class ConvTranspose(_Op[T]):
    def __call__(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: PerAxis | None = None,
        padding: Padding | None = None,
        output_padding: PerAxis | None = None,
        groups: int | None = None,
        dilation: PerAxis | None = None,
        **params: Any,
    ) -> T:
        """The adjoint of a convolution. `weight` is (in, out / groups, *kernel)."""
        params.update(stride=stride, padding=padding, output_padding=output_padding)
        params.update(groups=groups, dilation=dilation)
        return self._one({"input": input, "weight": weight, "bias": bias}, params)


class ConvBackward(_Op[T]):
    def __call__(
        self,
        grad_output: Tensor,
        input: Tensor | None = None,
        weight: Tensor | None = None,
        *,
        outputs: Sequence[str] | None = None,
        **params: Any,
    ) -> Mapping[str, T]:
        """Gives grad_input, grad_weight and grad_bias by name: `outputs`, or all that it can."""
        inputs = {"grad_output": grad_output, "input": input, "weight": weight}
        return self._apply(self._name, inputs, params, outputs)


class MaxPool(_Op[T]):
    @overload
    def __call__(
        self,
        input: Tensor,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: Padding | None = None,
        dilation: PerAxis | None = None,
        ceil_mode: bool | None = None,
        return_indices: Literal[False] = False,
        **params: Any,
    ) -> T: ...

    @overload
    def __call__(
        self,
        input: Tensor,
        kernel_size: PerAxis,
        *window: Padding | None,
        return_indices: Literal[True],
        **params: Any,
    ) -> tuple[T, T]: ...

    def __call__(  # type: ignore[misc]  # The second overload abridges the window's params.
        self,
        input: Tensor,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: Padding | None = None,
        dilation: PerAxis | None = None,
        ceil_mode: bool | None = None,
        return_indices: bool = False,
        **params: Any,
    ) -> T | tuple[T, T]:
        """The largest value in each window and, if asked, where it lies."""
        params.update(kernel_size=kernel_size, stride=stride, padding=padding)
        params.update(dilation=dilation, ceil_mode=ceil_mode)
        return self._maximum(input, params, return_indices)


class AvgPool(_Op[T]):
    def __call__(
        self,
        input: Tensor,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: Padding | None = None,
        ceil_mode: bool | None = None,
        count_include_pad: bool | None = None,
        divisor_override: int | None = None,
        **params: Any,
    ) -> T:
        """The mean of each window."""
        params.update(kernel_size=kernel_size, stride=stride, padding=padding, ceil_mode=ceil_mode)
        params.update(count_include_pad=count_include_pad, divisor_override=divisor_override)
        return self._one({"input": input}, params)


class AdaptiveMaxPool(_Op[T]):
    @overload
    def __call__(
        self,
        input: Tensor,
        output_size: PerAxis,
        return_indices: Literal[False] = False,
        **params: Any,
    ) -> T: ...

    @overload
    def __call__(
        self, input: Tensor, output_size: PerAxis, return_indices: Literal[True], **params: Any
    ) -> tuple[T, T]: ...

    def __call__(
        self, input: Tensor, output_size: PerAxis, return_indices: bool = False, **params: Any
    ) -> T | tuple[T, T]:
        """Max pooling with the windows that give `output_size`."""
        return self._maximum(input, {"output_size": output_size, **params}, return_indices)


class AdaptiveAvgPool(_Op[T]):
    def __call__(self, input: Tensor, output_size: PerAxis, **params: Any) -> T:
        """Average pooling with the windows that give `output_size`."""
        return self._one({"input": input}, {"output_size": output_size, **params})


class PoolBackward(_Op[T]):
    def __call__(
        self,
        grad_output: Tensor,
        input: Tensor | None = None,
        indices: Tensor | None = None,
        **params: Any,
    ) -> T:
        """The input's gradient. Takes the forward's params, and `input_shape` for `input`."""
        inputs = {"grad_output": grad_output, "input": input, "indices": indices}
        return self._one(inputs, params, "grad_input")


class MaxPoolDoubleBackward(_Op[T]):
    def __call__(
        self,
        grad_grad_input: Tensor,
        input: Tensor | None = None,
        indices: Tensor | None = None,
        **params: Any,
    ) -> T:
        """Gathers `grad_grad_input` from where the maxima lie."""
        inputs = {"grad_grad_input": grad_grad_input, "input": input, "indices": indices}
        return self._one(inputs, params, "grad_grad_output")


class Functional(Generic[T]):
    """Has a call for every op, under the op's own name."""

    def __init__(self, apply: Apply[T]):
        self._apply = apply
        OpT = TypeVar("OpT")

        def ranks(kind: Callable[[Apply[T], str], OpT], name: str) -> tuple[OpT, OpT, OpT]:
            one, two, three = (kind(apply, name.replace("N", rank)) for rank in "123")
            return one, two, three

        self.conv1d, self.conv2d, self.conv3d = ranks(Conv[T], "convNd")
        self.conv1d_backward, self.conv2d_backward, self.conv3d_backward = ranks(
            ConvBackward[T], "convNd_backward"
        )
        self.conv_transpose1d, self.conv_transpose2d, self.conv_transpose3d = ranks(
            ConvTranspose[T], "conv_transposeNd"
        )
        (
            self.conv_transpose1d_backward,
            self.conv_transpose2d_backward,
            self.conv_transpose3d_backward,
        ) = ranks(ConvBackward[T], "conv_transposeNd_backward")
        self.max_pool1d, self.max_pool2d, self.max_pool3d = ranks(MaxPool[T], "max_poolNd")
        self.max_pool1d_backward, self.max_pool2d_backward, self.max_pool3d_backward = ranks(
            PoolBackward[T], "max_poolNd_backward"
        )
        (
            self.max_pool1d_double_backward,
            self.max_pool2d_double_backward,
            self.max_pool3d_double_backward,
        ) = ranks(MaxPoolDoubleBackward[T], "max_poolNd_double_backward")
        self.avg_pool1d, self.avg_pool2d, self.avg_pool3d = ranks(AvgPool[T], "avg_poolNd")
        self.avg_pool1d_backward, self.avg_pool2d_backward, self.avg_pool3d_backward = ranks(
            PoolBackward[T], "avg_poolNd_backward"
        )
        self.adaptive_max_pool1d, self.adaptive_max_pool2d, self.adaptive_max_pool3d = ranks(
            AdaptiveMaxPool[T], "adaptive_max_poolNd"
        )
        (
            self.adaptive_max_pool1d_backward,
            self.adaptive_max_pool2d_backward,
            self.adaptive_max_pool3d_backward,
        ) = ranks(PoolBackward[T], "adaptive_max_poolNd_backward")
        self.adaptive_avg_pool1d, self.adaptive_avg_pool2d, self.adaptive_avg_pool3d = ranks(
            AdaptiveAvgPool[T], "adaptive_avg_poolNd"
        )
        (
            self.adaptive_avg_pool1d_backward,
            self.adaptive_avg_pool2d_backward,
            self.adaptive_avg_pool3d_backward,
        ) = ranks(PoolBackward[T], "adaptive_avg_poolNd_backward")

    def pad(
        self,
        input: Tensor,
        pad: Sequence[int],
        mode: str | None = None,
        value: float | None = None,
        **params: Any,
    ) -> T:
        """`pad` holds before and after for each axis, last axis first."""
        params.update(pad=pad, mode=mode, value=value)
        return self._one("pad", {"input": input}, params)

    def pad_backward(
        self, grad_output: Tensor, pad: Sequence[int], mode: str | None = None, **params: Any
    ) -> T:
        params.update(pad=pad, mode=mode)
        return self._one("pad_backward", {"grad_output": grad_output}, params, "grad_input")

    def im2col(self, input: Tensor, kernel_size: PerAxis, **params: Any) -> T:
        """PyTorch's unfold, on 1 to 3 spatial axes. Takes stride, padding and dilation."""
        return self._one("im2col", {"input": input}, {"kernel_size": kernel_size, **params})

    def col2im(
        self, input: Tensor, output_size: Sequence[int], kernel_size: PerAxis, **params: Any
    ) -> T:
        """PyTorch's fold, on 1 to 3 spatial axes. Takes stride, padding and dilation."""
        params.update(output_size=output_size, kernel_size=kernel_size)
        return self._one("col2im", {"input": input}, params)

    def gemm(self, a: Tensor, b: Tensor, c: Tensor | None = None, **params: Any) -> T:
        """alpha * a @ b + beta * c. Also takes trans_a and trans_b."""
        return self._one("gemm", {"a": a, "b": b, "c": c}, params)

    def relu(self, input: Tensor, **params: Any) -> T:
        return self._one("relu", {"input": input}, params)

    def relu_backward(self, grad_output: Tensor, input: Tensor, **params: Any) -> T:
        inputs = {"grad_output": grad_output, "input": input}
        return self._one("relu_backward", inputs, params, "grad_input")

    def add(self, input: Tensor, other: Tensor, **params: Any) -> T:
        """input + alpha * other."""
        return self._one("add", {"input": input, "other": other}, params)

    def reshape(self, input: Tensor, shape: Sequence[int], **params: Any) -> T:
        return self._one("reshape", {"input": input}, {"shape": shape, **params})

    def _one(self, op: str, inputs: Inputs, params: Mapping[str, Any], output: str = "output") -> T:
        return self._apply(op, inputs, params, [output])[output]
