"""The ops as calls that read like torch.nn.functional.

`make generate` writes this file from the op table.
"""

# fmt: off
from collections.abc import Mapping, Sequence
from typing import Any, Literal, cast, overload

from ._calls import Caller, Inputs, Padding, PerAxis, T, Tensor, tensor_list


class Functional(Caller[T]):
    """Has a call for every op, under the op's own name.

    A param left as None takes the daemon's default, which is PyTorch's. Further keywords, such as
    `dtype` and `algorithm`, go to the daemon as they are.
    """

    def conv1d(self, input: Tensor, weight: Tensor, bias: Tensor | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, groups: int | None = None,
            padding_mode: str | None = None, *, flip: bool | None = None, layout: str | None = None,
            weight_layout: str | None = None, **params: Any) -> T:
        """Convolution, as cross-correlation.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        weight: [output channels, input channels / groups, spatial...], or only the spatial axes
            of one filter for every channel.
        bias: A value for each output channel.
        stride: The step between windows. Default: 1.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        groups: Splits the channels into groups that don't mix. Default: 1.
        padding_mode: What the padding holds. Words: constant, zeros, reflect, replicate,
            circular, symmetric. Default: 'zeros'.
        flip: Reverses the filter, for a true convolution instead of a cross-correlation.
            Default: False.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        weight_layout: The order of the weight's axes: `o` and `i` for the output and input
            channels, and `w`, `hw` or `dhw`. By default `oiw`, `oihw` or `oidhw`.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input, "weight": weight, "bias": bias}
        params |= {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups,
                "padding_mode": padding_mode, "flip": flip, "layout": layout,
                "weight_layout": weight_layout}
        return self._one("conv1d", inputs, params, "output")

    def conv2d(self, input: Tensor, weight: Tensor, bias: Tensor | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, groups: int | None = None,
            padding_mode: str | None = None, *, flip: bool | None = None, layout: str | None = None,
            weight_layout: str | None = None, **params: Any) -> T:
        """Convolution, as cross-correlation.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        weight: [output channels, input channels / groups, spatial...], or only the spatial axes
            of one filter for every channel.
        bias: A value for each output channel.
        stride: The step between windows. Default: 1.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        groups: Splits the channels into groups that don't mix. Default: 1.
        padding_mode: What the padding holds. Words: constant, zeros, reflect, replicate,
            circular, symmetric. Default: 'zeros'.
        flip: Reverses the filter, for a true convolution instead of a cross-correlation.
            Default: False.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        weight_layout: The order of the weight's axes: `o` and `i` for the output and input
            channels, and `w`, `hw` or `dhw`. By default `oiw`, `oihw` or `oidhw`.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input, "weight": weight, "bias": bias}
        params |= {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups,
                "padding_mode": padding_mode, "flip": flip, "layout": layout,
                "weight_layout": weight_layout}
        return self._one("conv2d", inputs, params, "output")

    def conv3d(self, input: Tensor, weight: Tensor, bias: Tensor | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, groups: int | None = None,
            padding_mode: str | None = None, *, flip: bool | None = None, layout: str | None = None,
            weight_layout: str | None = None, **params: Any) -> T:
        """Convolution, as cross-correlation.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        weight: [output channels, input channels / groups, spatial...], or only the spatial axes
            of one filter for every channel.
        bias: A value for each output channel.
        stride: The step between windows. Default: 1.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        groups: Splits the channels into groups that don't mix. Default: 1.
        padding_mode: What the padding holds. Words: constant, zeros, reflect, replicate,
            circular, symmetric. Default: 'zeros'.
        flip: Reverses the filter, for a true convolution instead of a cross-correlation.
            Default: False.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        weight_layout: The order of the weight's axes: `o` and `i` for the output and input
            channels, and `w`, `hw` or `dhw`. By default `oiw`, `oihw` or `oidhw`.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input, "weight": weight, "bias": bias}
        params |= {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups,
                "padding_mode": padding_mode, "flip": flip, "layout": layout,
                "weight_layout": weight_layout}
        return self._one("conv3d", inputs, params, "output")

    def conv1d_backward(self, grad_output: Tensor, input: Tensor | None = None,
            weight: Tensor | None = None, bias: Tensor | None = None, *,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, groups: int | None = None,
            padding_mode: str | None = None, flip: bool | None = None, layout: str | None = None,
            weight_layout: str | None = None, input_shape: Sequence[int] | None = None,
            weight_shape: Sequence[int] | None = None, outputs: Sequence[str] | None = None,
            **params: Any) -> Mapping[str, T]:
        """The gradients of a convolution: by default, all that the inputs allow.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        weight: The forward op's weight.
        bias: The forward op's bias, which is only checked.
        stride: The step between windows. Default: 1.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        groups: Splits the channels into groups that don't mix. Default: 1.
        padding_mode: What the padding holds. Words: constant, zeros, reflect, replicate,
            circular, symmetric. Default: 'zeros'.
        flip: Reverses the filter, for a true convolution instead of a cross-correlation.
            Default: False.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        weight_layout: The order of the weight's axes: `o` and `i` for the output and input
            channels, and `w`, `hw` or `dhw`. By default `oiw`, `oihw` or `oidhw`.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.
        weight_shape: The weight's shape, in place of `weight` when its values aren't needed.

        Gives grad_input: Needs `weight`, and `input` or `input_shape`.
        Gives grad_weight: Needs `input`, and `weight` or `weight_shape`.
        Gives grad_bias: Needs only `grad_output`.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "weight": weight,
                "bias": bias}
        params |= {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups,
                "padding_mode": padding_mode, "flip": flip, "layout": layout,
                "weight_layout": weight_layout, "input_shape": input_shape,
                "weight_shape": weight_shape}
        return self._apply("conv1d_backward", inputs, params, outputs)

    def conv2d_backward(self, grad_output: Tensor, input: Tensor | None = None,
            weight: Tensor | None = None, bias: Tensor | None = None, *,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, groups: int | None = None,
            padding_mode: str | None = None, flip: bool | None = None, layout: str | None = None,
            weight_layout: str | None = None, input_shape: Sequence[int] | None = None,
            weight_shape: Sequence[int] | None = None, outputs: Sequence[str] | None = None,
            **params: Any) -> Mapping[str, T]:
        """The gradients of a convolution: by default, all that the inputs allow.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        weight: The forward op's weight.
        bias: The forward op's bias, which is only checked.
        stride: The step between windows. Default: 1.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        groups: Splits the channels into groups that don't mix. Default: 1.
        padding_mode: What the padding holds. Words: constant, zeros, reflect, replicate,
            circular, symmetric. Default: 'zeros'.
        flip: Reverses the filter, for a true convolution instead of a cross-correlation.
            Default: False.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        weight_layout: The order of the weight's axes: `o` and `i` for the output and input
            channels, and `w`, `hw` or `dhw`. By default `oiw`, `oihw` or `oidhw`.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.
        weight_shape: The weight's shape, in place of `weight` when its values aren't needed.

        Gives grad_input: Needs `weight`, and `input` or `input_shape`.
        Gives grad_weight: Needs `input`, and `weight` or `weight_shape`.
        Gives grad_bias: Needs only `grad_output`.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "weight": weight,
                "bias": bias}
        params |= {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups,
                "padding_mode": padding_mode, "flip": flip, "layout": layout,
                "weight_layout": weight_layout, "input_shape": input_shape,
                "weight_shape": weight_shape}
        return self._apply("conv2d_backward", inputs, params, outputs)

    def conv3d_backward(self, grad_output: Tensor, input: Tensor | None = None,
            weight: Tensor | None = None, bias: Tensor | None = None, *,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, groups: int | None = None,
            padding_mode: str | None = None, flip: bool | None = None, layout: str | None = None,
            weight_layout: str | None = None, input_shape: Sequence[int] | None = None,
            weight_shape: Sequence[int] | None = None, outputs: Sequence[str] | None = None,
            **params: Any) -> Mapping[str, T]:
        """The gradients of a convolution: by default, all that the inputs allow.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        weight: The forward op's weight.
        bias: The forward op's bias, which is only checked.
        stride: The step between windows. Default: 1.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        groups: Splits the channels into groups that don't mix. Default: 1.
        padding_mode: What the padding holds. Words: constant, zeros, reflect, replicate,
            circular, symmetric. Default: 'zeros'.
        flip: Reverses the filter, for a true convolution instead of a cross-correlation.
            Default: False.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        weight_layout: The order of the weight's axes: `o` and `i` for the output and input
            channels, and `w`, `hw` or `dhw`. By default `oiw`, `oihw` or `oidhw`.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.
        weight_shape: The weight's shape, in place of `weight` when its values aren't needed.

        Gives grad_input: Needs `weight`, and `input` or `input_shape`.
        Gives grad_weight: Needs `input`, and `weight` or `weight_shape`.
        Gives grad_bias: Needs only `grad_output`.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "weight": weight,
                "bias": bias}
        params |= {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups,
                "padding_mode": padding_mode, "flip": flip, "layout": layout,
                "weight_layout": weight_layout, "input_shape": input_shape,
                "weight_shape": weight_shape}
        return self._apply("conv3d_backward", inputs, params, outputs)

    def conv_transpose1d(self, input: Tensor, weight: Tensor, bias: Tensor | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            output_padding: PerAxis | None = None, groups: int | None = None,
            dilation: PerAxis | None = None, *, layout: str | None = None,
            weight_layout: str | None = None, **params: Any) -> T:
        """Transposed convolution: the adjoint of a convolution with the same params.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        weight: [input channels, output channels / groups, spatial...], or only the spatial axes
            of one filter for every channel.
        bias: A value for each output channel.
        stride: The step between windows. Default: 1.
        padding: What is cut from before and after each spatial axis of the output. Words: valid,
            same, same_upper, same_lower. Default: 0.
        output_padding: Extends the output's end; less than `stride` or `dilation`. Default: 0.
        groups: Splits the channels into groups that don't mix. Default: 1.
        dilation: The step between a window's elements. Default: 1.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        weight_layout: The order of the weight's axes: `o` and `i` for the output and input
            channels, and `w`, `hw` or `dhw`. By default `iow`, `iohw` or `iodhw`.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input, "weight": weight, "bias": bias}
        params |= {"stride": stride, "padding": padding, "output_padding": output_padding,
                "groups": groups, "dilation": dilation, "layout": layout,
                "weight_layout": weight_layout}
        return self._one("conv_transpose1d", inputs, params, "output")

    def conv_transpose2d(self, input: Tensor, weight: Tensor, bias: Tensor | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            output_padding: PerAxis | None = None, groups: int | None = None,
            dilation: PerAxis | None = None, *, layout: str | None = None,
            weight_layout: str | None = None, **params: Any) -> T:
        """Transposed convolution: the adjoint of a convolution with the same params.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        weight: [input channels, output channels / groups, spatial...], or only the spatial axes
            of one filter for every channel.
        bias: A value for each output channel.
        stride: The step between windows. Default: 1.
        padding: What is cut from before and after each spatial axis of the output. Words: valid,
            same, same_upper, same_lower. Default: 0.
        output_padding: Extends the output's end; less than `stride` or `dilation`. Default: 0.
        groups: Splits the channels into groups that don't mix. Default: 1.
        dilation: The step between a window's elements. Default: 1.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        weight_layout: The order of the weight's axes: `o` and `i` for the output and input
            channels, and `w`, `hw` or `dhw`. By default `iow`, `iohw` or `iodhw`.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input, "weight": weight, "bias": bias}
        params |= {"stride": stride, "padding": padding, "output_padding": output_padding,
                "groups": groups, "dilation": dilation, "layout": layout,
                "weight_layout": weight_layout}
        return self._one("conv_transpose2d", inputs, params, "output")

    def conv_transpose3d(self, input: Tensor, weight: Tensor, bias: Tensor | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            output_padding: PerAxis | None = None, groups: int | None = None,
            dilation: PerAxis | None = None, *, layout: str | None = None,
            weight_layout: str | None = None, **params: Any) -> T:
        """Transposed convolution: the adjoint of a convolution with the same params.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        weight: [input channels, output channels / groups, spatial...], or only the spatial axes
            of one filter for every channel.
        bias: A value for each output channel.
        stride: The step between windows. Default: 1.
        padding: What is cut from before and after each spatial axis of the output. Words: valid,
            same, same_upper, same_lower. Default: 0.
        output_padding: Extends the output's end; less than `stride` or `dilation`. Default: 0.
        groups: Splits the channels into groups that don't mix. Default: 1.
        dilation: The step between a window's elements. Default: 1.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        weight_layout: The order of the weight's axes: `o` and `i` for the output and input
            channels, and `w`, `hw` or `dhw`. By default `iow`, `iohw` or `iodhw`.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input, "weight": weight, "bias": bias}
        params |= {"stride": stride, "padding": padding, "output_padding": output_padding,
                "groups": groups, "dilation": dilation, "layout": layout,
                "weight_layout": weight_layout}
        return self._one("conv_transpose3d", inputs, params, "output")

    def conv_transpose1d_backward(self, grad_output: Tensor, input: Tensor | None = None,
            weight: Tensor | None = None, bias: Tensor | None = None, *,
            stride: PerAxis | None = None, padding: Padding | None = None,
            output_padding: PerAxis | None = None, dilation: PerAxis | None = None,
            groups: int | None = None, layout: str | None = None, weight_layout: str | None = None,
            input_shape: Sequence[int] | None = None, weight_shape: Sequence[int] | None = None,
            outputs: Sequence[str] | None = None, **params: Any) -> Mapping[str, T]:
        """The gradients of a transposed convolution: by default, all that the inputs allow.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        weight: The forward op's weight.
        bias: The forward op's bias, which is only checked.
        stride: The step between windows. Default: 1.
        padding: What is cut from before and after each spatial axis of the output. Words: valid,
            same, same_upper, same_lower. Default: 0.
        output_padding: Extends the output's end; less than `stride` or `dilation`. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        groups: Splits the channels into groups that don't mix. Default: 1.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        weight_layout: The order of the weight's axes: `o` and `i` for the output and input
            channels, and `w`, `hw` or `dhw`. By default `iow`, `iohw` or `iodhw`.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.
        weight_shape: The weight's shape, in place of `weight` when its values aren't needed.

        Gives grad_input: Needs `weight`, and `input` or `input_shape`.
        Gives grad_weight: Needs `input`, and `weight` or `weight_shape`.
        Gives grad_bias: Needs only `grad_output`.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "weight": weight,
                "bias": bias}
        params |= {"stride": stride, "padding": padding, "output_padding": output_padding,
                "dilation": dilation, "groups": groups, "layout": layout,
                "weight_layout": weight_layout, "input_shape": input_shape,
                "weight_shape": weight_shape}
        return self._apply("conv_transpose1d_backward", inputs, params, outputs)

    def conv_transpose2d_backward(self, grad_output: Tensor, input: Tensor | None = None,
            weight: Tensor | None = None, bias: Tensor | None = None, *,
            stride: PerAxis | None = None, padding: Padding | None = None,
            output_padding: PerAxis | None = None, dilation: PerAxis | None = None,
            groups: int | None = None, layout: str | None = None, weight_layout: str | None = None,
            input_shape: Sequence[int] | None = None, weight_shape: Sequence[int] | None = None,
            outputs: Sequence[str] | None = None, **params: Any) -> Mapping[str, T]:
        """The gradients of a transposed convolution: by default, all that the inputs allow.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        weight: The forward op's weight.
        bias: The forward op's bias, which is only checked.
        stride: The step between windows. Default: 1.
        padding: What is cut from before and after each spatial axis of the output. Words: valid,
            same, same_upper, same_lower. Default: 0.
        output_padding: Extends the output's end; less than `stride` or `dilation`. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        groups: Splits the channels into groups that don't mix. Default: 1.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        weight_layout: The order of the weight's axes: `o` and `i` for the output and input
            channels, and `w`, `hw` or `dhw`. By default `iow`, `iohw` or `iodhw`.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.
        weight_shape: The weight's shape, in place of `weight` when its values aren't needed.

        Gives grad_input: Needs `weight`, and `input` or `input_shape`.
        Gives grad_weight: Needs `input`, and `weight` or `weight_shape`.
        Gives grad_bias: Needs only `grad_output`.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "weight": weight,
                "bias": bias}
        params |= {"stride": stride, "padding": padding, "output_padding": output_padding,
                "dilation": dilation, "groups": groups, "layout": layout,
                "weight_layout": weight_layout, "input_shape": input_shape,
                "weight_shape": weight_shape}
        return self._apply("conv_transpose2d_backward", inputs, params, outputs)

    def conv_transpose3d_backward(self, grad_output: Tensor, input: Tensor | None = None,
            weight: Tensor | None = None, bias: Tensor | None = None, *,
            stride: PerAxis | None = None, padding: Padding | None = None,
            output_padding: PerAxis | None = None, dilation: PerAxis | None = None,
            groups: int | None = None, layout: str | None = None, weight_layout: str | None = None,
            input_shape: Sequence[int] | None = None, weight_shape: Sequence[int] | None = None,
            outputs: Sequence[str] | None = None, **params: Any) -> Mapping[str, T]:
        """The gradients of a transposed convolution: by default, all that the inputs allow.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        weight: The forward op's weight.
        bias: The forward op's bias, which is only checked.
        stride: The step between windows. Default: 1.
        padding: What is cut from before and after each spatial axis of the output. Words: valid,
            same, same_upper, same_lower. Default: 0.
        output_padding: Extends the output's end; less than `stride` or `dilation`. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        groups: Splits the channels into groups that don't mix. Default: 1.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        weight_layout: The order of the weight's axes: `o` and `i` for the output and input
            channels, and `w`, `hw` or `dhw`. By default `iow`, `iohw` or `iodhw`.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.
        weight_shape: The weight's shape, in place of `weight` when its values aren't needed.

        Gives grad_input: Needs `weight`, and `input` or `input_shape`.
        Gives grad_weight: Needs `input`, and `weight` or `weight_shape`.
        Gives grad_bias: Needs only `grad_output`.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "weight": weight,
                "bias": bias}
        params |= {"stride": stride, "padding": padding, "output_padding": output_padding,
                "dilation": dilation, "groups": groups, "layout": layout,
                "weight_layout": weight_layout, "input_shape": input_shape,
                "weight_shape": weight_shape}
        return self._apply("conv_transpose3d_backward", inputs, params, outputs)

    def deform_conv2d(self, input: Tensor, offset: Tensor, weight: Tensor,
            bias: Tensor | None = None, stride: PerAxis | None = None,
            padding: Padding | None = None, dilation: PerAxis | None = None,
            mask: Tensor | None = None, *, layout: str | None = None, **params: Any) -> T:
        """A convolution whose taps move, at each output pixel, by learned offsets, as in
        `torchvision.ops`. The shapes give the groups.

        input: [batch, channels, height, width].
        offset: [batch, offset_groups * taps * 2, the output's height and width]: how far each
            tap moves down, and then to the right.
        weight: [out_channels, in_channels / groups, height, width].
        bias: A value for each output channel.
        stride: The step between windows. Default: 1.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        mask: As `offset`, with one channel for each tap: what its sample is multiplied by.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: In the input's layout.
        """
        inputs: Inputs = {"input": input, "offset": offset, "weight": weight, "bias": bias,
                "mask": mask}
        params |= {"stride": stride, "padding": padding, "dilation": dilation, "layout": layout}
        return self._one("deform_conv2d", inputs, params, "output")

    def deform_conv2d_backward(self, grad_output: Tensor, input: Tensor, offset: Tensor,
            weight: Tensor, bias: Tensor | None = None, mask: Tensor | None = None, *,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, layout: str | None = None,
            outputs: Sequence[str] | None = None, **params: Any) -> Mapping[str, T]:
        """The gradients of `deform_conv2d`.

        grad_output: The gradient of the forward op's output.
        input: [batch, channels, height, width].
        offset: [batch, offset_groups * taps * 2, the output's height and width]: how far each
            tap moves down, and then to the right.
        weight: [out_channels, in_channels / groups, height, width].
        bias: A value for each output channel.
        mask: As `offset`, with one channel for each tap: what its sample is multiplied by.
        stride: The step between windows. Default: 1.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives grad_input: The gradient of the forward op's input.
        Gives grad_offset: The gradient of `offset`.
        Gives grad_weight: The gradient of `weight`.
        Gives grad_bias: The gradient of `bias`.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "offset": offset,
                "weight": weight, "bias": bias, "mask": mask}
        params |= {"stride": stride, "padding": padding, "dilation": dilation, "layout": layout}
        return self._apply("deform_conv2d_backward", inputs, params, outputs)

    @overload
    def max_pool1d(self, input: Tensor, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            return_indices: Literal[False] = False, padding_mode: str | None = None, *,
            footprint: Tensor | None = None, layout: str | None = None, **params: Any) -> T: ...

    @overload
    def max_pool1d(self, input: Tensor, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None, *,
            return_indices: Literal[True], padding_mode: str | None = None,
            footprint: Tensor | None = None, layout: str | None = None,
            **params: Any) -> tuple[T, T]: ...

    def max_pool1d(self, input: Tensor, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            return_indices: bool = False, padding_mode: str | None = None, *,
            footprint: Tensor | None = None, layout: str | None = None,
            **params: Any) -> T | tuple[T, T]:
        """The maximum of each window.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        return_indices: Whether the forward op also returns `indices`. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        Gives indices: Where each maximum is, as an offset in one channel's spatial block.
        """
        inputs: Inputs = {"input": input, "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "padding_mode": padding_mode,
                "layout": layout}
        return self._one_or_two("max_pool1d", inputs, params, "output", "indices", return_indices)

    @overload
    def max_pool2d(self, input: Tensor, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            return_indices: Literal[False] = False, padding_mode: str | None = None, *,
            footprint: Tensor | None = None, layout: str | None = None, **params: Any) -> T: ...

    @overload
    def max_pool2d(self, input: Tensor, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None, *,
            return_indices: Literal[True], padding_mode: str | None = None,
            footprint: Tensor | None = None, layout: str | None = None,
            **params: Any) -> tuple[T, T]: ...

    def max_pool2d(self, input: Tensor, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            return_indices: bool = False, padding_mode: str | None = None, *,
            footprint: Tensor | None = None, layout: str | None = None,
            **params: Any) -> T | tuple[T, T]:
        """The maximum of each window.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        return_indices: Whether the forward op also returns `indices`. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        Gives indices: Where each maximum is, as an offset in one channel's spatial block.
        """
        inputs: Inputs = {"input": input, "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "padding_mode": padding_mode,
                "layout": layout}
        return self._one_or_two("max_pool2d", inputs, params, "output", "indices", return_indices)

    @overload
    def max_pool3d(self, input: Tensor, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            return_indices: Literal[False] = False, padding_mode: str | None = None, *,
            footprint: Tensor | None = None, layout: str | None = None, **params: Any) -> T: ...

    @overload
    def max_pool3d(self, input: Tensor, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None, *,
            return_indices: Literal[True], padding_mode: str | None = None,
            footprint: Tensor | None = None, layout: str | None = None,
            **params: Any) -> tuple[T, T]: ...

    def max_pool3d(self, input: Tensor, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            return_indices: bool = False, padding_mode: str | None = None, *,
            footprint: Tensor | None = None, layout: str | None = None,
            **params: Any) -> T | tuple[T, T]:
        """The maximum of each window.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        return_indices: Whether the forward op also returns `indices`. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        Gives indices: Where each maximum is, as an offset in one channel's spatial block.
        """
        inputs: Inputs = {"input": input, "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "padding_mode": padding_mode,
                "layout": layout}
        return self._one_or_two("max_pool3d", inputs, params, "output", "indices", return_indices)

    def max_pool1d_backward(self, grad_output: Tensor, input: Tensor | None = None,
            indices: Tensor | None = None, footprint: Tensor | None = None, *,
            kernel_size: PerAxis | None = None, stride: PerAxis | None = None,
            padding: Padding | None = None, dilation: PerAxis | None = None,
            ceil_mode: bool | None = None, return_indices: bool | None = None,
            padding_mode: str | None = None, layout: str | None = None,
            input_shape: Sequence[int] | None = None, **params: Any) -> T:
        """The gradient of max pooling. It needs `input` or `indices`.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        indices: The forward op's indices, followed in preference to `input`.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        return_indices: Whether the forward op also returns `indices`. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "indices": indices,
                "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "return_indices": return_indices,
                "padding_mode": padding_mode, "layout": layout, "input_shape": input_shape}
        return self._one("max_pool1d_backward", inputs, params, "grad_input")

    def max_pool2d_backward(self, grad_output: Tensor, input: Tensor | None = None,
            indices: Tensor | None = None, footprint: Tensor | None = None, *,
            kernel_size: PerAxis | None = None, stride: PerAxis | None = None,
            padding: Padding | None = None, dilation: PerAxis | None = None,
            ceil_mode: bool | None = None, return_indices: bool | None = None,
            padding_mode: str | None = None, layout: str | None = None,
            input_shape: Sequence[int] | None = None, **params: Any) -> T:
        """The gradient of max pooling. It needs `input` or `indices`.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        indices: The forward op's indices, followed in preference to `input`.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        return_indices: Whether the forward op also returns `indices`. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "indices": indices,
                "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "return_indices": return_indices,
                "padding_mode": padding_mode, "layout": layout, "input_shape": input_shape}
        return self._one("max_pool2d_backward", inputs, params, "grad_input")

    def max_pool3d_backward(self, grad_output: Tensor, input: Tensor | None = None,
            indices: Tensor | None = None, footprint: Tensor | None = None, *,
            kernel_size: PerAxis | None = None, stride: PerAxis | None = None,
            padding: Padding | None = None, dilation: PerAxis | None = None,
            ceil_mode: bool | None = None, return_indices: bool | None = None,
            padding_mode: str | None = None, layout: str | None = None,
            input_shape: Sequence[int] | None = None, **params: Any) -> T:
        """The gradient of max pooling. It needs `input` or `indices`.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        indices: The forward op's indices, followed in preference to `input`.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        return_indices: Whether the forward op also returns `indices`. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "indices": indices,
                "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "return_indices": return_indices,
                "padding_mode": padding_mode, "layout": layout, "input_shape": input_shape}
        return self._one("max_pool3d_backward", inputs, params, "grad_input")

    def max_pool1d_double_backward(self, grad_grad_input: Tensor, input: Tensor | None = None,
            indices: Tensor | None = None, footprint: Tensor | None = None, *,
            kernel_size: PerAxis | None = None, stride: PerAxis | None = None,
            padding: Padding | None = None, dilation: PerAxis | None = None,
            ceil_mode: bool | None = None, return_indices: bool | None = None,
            padding_mode: str | None = None, layout: str | None = None, **params: Any) -> T:
        """The gradient of max pooling's gradient. It needs `input` or `indices`.

        grad_grad_input: The gradient of `grad_input`.
        input: The forward op's input.
        indices: The forward op's indices, followed in preference to `input`.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        return_indices: Whether the forward op also returns `indices`. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives grad_grad_output: The gradient of `grad_output`.
        """
        inputs: Inputs = {"grad_grad_input": grad_grad_input, "input": input, "indices": indices,
                "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "return_indices": return_indices,
                "padding_mode": padding_mode, "layout": layout}
        return self._one("max_pool1d_double_backward", inputs, params, "grad_grad_output")

    def max_pool2d_double_backward(self, grad_grad_input: Tensor, input: Tensor | None = None,
            indices: Tensor | None = None, footprint: Tensor | None = None, *,
            kernel_size: PerAxis | None = None, stride: PerAxis | None = None,
            padding: Padding | None = None, dilation: PerAxis | None = None,
            ceil_mode: bool | None = None, return_indices: bool | None = None,
            padding_mode: str | None = None, layout: str | None = None, **params: Any) -> T:
        """The gradient of max pooling's gradient. It needs `input` or `indices`.

        grad_grad_input: The gradient of `grad_input`.
        input: The forward op's input.
        indices: The forward op's indices, followed in preference to `input`.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        return_indices: Whether the forward op also returns `indices`. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives grad_grad_output: The gradient of `grad_output`.
        """
        inputs: Inputs = {"grad_grad_input": grad_grad_input, "input": input, "indices": indices,
                "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "return_indices": return_indices,
                "padding_mode": padding_mode, "layout": layout}
        return self._one("max_pool2d_double_backward", inputs, params, "grad_grad_output")

    def max_pool3d_double_backward(self, grad_grad_input: Tensor, input: Tensor | None = None,
            indices: Tensor | None = None, footprint: Tensor | None = None, *,
            kernel_size: PerAxis | None = None, stride: PerAxis | None = None,
            padding: Padding | None = None, dilation: PerAxis | None = None,
            ceil_mode: bool | None = None, return_indices: bool | None = None,
            padding_mode: str | None = None, layout: str | None = None, **params: Any) -> T:
        """The gradient of max pooling's gradient. It needs `input` or `indices`.

        grad_grad_input: The gradient of `grad_input`.
        input: The forward op's input.
        indices: The forward op's indices, followed in preference to `input`.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        return_indices: Whether the forward op also returns `indices`. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives grad_grad_output: The gradient of `grad_output`.
        """
        inputs: Inputs = {"grad_grad_input": grad_grad_input, "input": input, "indices": indices,
                "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "return_indices": return_indices,
                "padding_mode": padding_mode, "layout": layout}
        return self._one("max_pool3d_double_backward", inputs, params, "grad_grad_output")

    def avg_pool1d(self, input: Tensor, kernel_size: PerAxis, stride: PerAxis | None = None,
            padding: Padding | None = None, ceil_mode: bool | None = None,
            count_include_pad: bool | None = None, divisor_override: int | None = None, *,
            dilation: PerAxis | None = None, padding_mode: str | None = None,
            layout: str | None = None, **params: Any) -> T:
        """The average of each window.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        kernel_size: The window's size.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        count_include_pad: Whether the divisor counts padding. Default: True.
        divisor_override: The divisor of every window, if given. Not 0.
        dilation: The step between a window's elements. Default: 1.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "ceil_mode": ceil_mode, "count_include_pad": count_include_pad,
                "divisor_override": divisor_override, "dilation": dilation,
                "padding_mode": padding_mode, "layout": layout}
        return self._one("avg_pool1d", inputs, params, "output")

    def avg_pool2d(self, input: Tensor, kernel_size: PerAxis, stride: PerAxis | None = None,
            padding: Padding | None = None, ceil_mode: bool | None = None,
            count_include_pad: bool | None = None, divisor_override: int | None = None, *,
            dilation: PerAxis | None = None, padding_mode: str | None = None,
            layout: str | None = None, **params: Any) -> T:
        """The average of each window.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        kernel_size: The window's size.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        count_include_pad: Whether the divisor counts padding. Default: True.
        divisor_override: The divisor of every window, if given. Not 0.
        dilation: The step between a window's elements. Default: 1.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "ceil_mode": ceil_mode, "count_include_pad": count_include_pad,
                "divisor_override": divisor_override, "dilation": dilation,
                "padding_mode": padding_mode, "layout": layout}
        return self._one("avg_pool2d", inputs, params, "output")

    def avg_pool3d(self, input: Tensor, kernel_size: PerAxis, stride: PerAxis | None = None,
            padding: Padding | None = None, ceil_mode: bool | None = None,
            count_include_pad: bool | None = None, divisor_override: int | None = None, *,
            dilation: PerAxis | None = None, padding_mode: str | None = None,
            layout: str | None = None, **params: Any) -> T:
        """The average of each window.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        kernel_size: The window's size.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        count_include_pad: Whether the divisor counts padding. Default: True.
        divisor_override: The divisor of every window, if given. Not 0.
        dilation: The step between a window's elements. Default: 1.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "ceil_mode": ceil_mode, "count_include_pad": count_include_pad,
                "divisor_override": divisor_override, "dilation": dilation,
                "padding_mode": padding_mode, "layout": layout}
        return self._one("avg_pool3d", inputs, params, "output")

    def avg_pool1d_backward(self, grad_output: Tensor, input: Tensor | None = None, *,
            kernel_size: PerAxis, stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            count_include_pad: bool | None = None, divisor_override: int | None = None,
            padding_mode: str | None = None, layout: str | None = None,
            input_shape: Sequence[int] | None = None, **params: Any) -> T:
        """The gradient of average pooling. It needs `input` or `input_shape`.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        kernel_size: The window's size.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        count_include_pad: Whether the divisor counts padding. Default: True.
        divisor_override: The divisor of every window, if given. Not 0.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode,
                "count_include_pad": count_include_pad, "divisor_override": divisor_override,
                "padding_mode": padding_mode, "layout": layout, "input_shape": input_shape}
        return self._one("avg_pool1d_backward", inputs, params, "grad_input")

    def avg_pool2d_backward(self, grad_output: Tensor, input: Tensor | None = None, *,
            kernel_size: PerAxis, stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            count_include_pad: bool | None = None, divisor_override: int | None = None,
            padding_mode: str | None = None, layout: str | None = None,
            input_shape: Sequence[int] | None = None, **params: Any) -> T:
        """The gradient of average pooling. It needs `input` or `input_shape`.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        kernel_size: The window's size.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        count_include_pad: Whether the divisor counts padding. Default: True.
        divisor_override: The divisor of every window, if given. Not 0.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode,
                "count_include_pad": count_include_pad, "divisor_override": divisor_override,
                "padding_mode": padding_mode, "layout": layout, "input_shape": input_shape}
        return self._one("avg_pool2d_backward", inputs, params, "grad_input")

    def avg_pool3d_backward(self, grad_output: Tensor, input: Tensor | None = None, *,
            kernel_size: PerAxis, stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            count_include_pad: bool | None = None, divisor_override: int | None = None,
            padding_mode: str | None = None, layout: str | None = None,
            input_shape: Sequence[int] | None = None, **params: Any) -> T:
        """The gradient of average pooling. It needs `input` or `input_shape`.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        kernel_size: The window's size.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        count_include_pad: Whether the divisor counts padding. Default: True.
        divisor_override: The divisor of every window, if given. Not 0.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode,
                "count_include_pad": count_include_pad, "divisor_override": divisor_override,
                "padding_mode": padding_mode, "layout": layout, "input_shape": input_shape}
        return self._one("avg_pool3d_backward", inputs, params, "grad_input")

    def adaptive_avg_pool1d(self, input: Tensor, output_size: PerAxis,
            padding_mode: str | None = None, *, layout: str | None = None, **params: Any) -> T:
        """The average of each window, with windows chosen to give an output size.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        output_size: The output's spatial size. A null item keeps the input's.
        padding_mode: Has no effect, since adaptive windows never leave the input. Words:
            constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input}
        params |= {"output_size": output_size, "padding_mode": padding_mode, "layout": layout}
        return self._one("adaptive_avg_pool1d", inputs, params, "output")

    def adaptive_avg_pool2d(self, input: Tensor, output_size: PerAxis,
            padding_mode: str | None = None, *, layout: str | None = None, **params: Any) -> T:
        """The average of each window, with windows chosen to give an output size.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        output_size: The output's spatial size. A null item keeps the input's.
        padding_mode: Has no effect, since adaptive windows never leave the input. Words:
            constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input}
        params |= {"output_size": output_size, "padding_mode": padding_mode, "layout": layout}
        return self._one("adaptive_avg_pool2d", inputs, params, "output")

    def adaptive_avg_pool3d(self, input: Tensor, output_size: PerAxis,
            padding_mode: str | None = None, *, layout: str | None = None, **params: Any) -> T:
        """The average of each window, with windows chosen to give an output size.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        output_size: The output's spatial size. A null item keeps the input's.
        padding_mode: Has no effect, since adaptive windows never leave the input. Words:
            constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input}
        params |= {"output_size": output_size, "padding_mode": padding_mode, "layout": layout}
        return self._one("adaptive_avg_pool3d", inputs, params, "output")

    def adaptive_avg_pool1d_backward(self, grad_output: Tensor, input: Tensor | None = None, *,
            output_size: PerAxis | None = None, padding_mode: str | None = None,
            layout: str | None = None, input_shape: Sequence[int] | None = None,
            **params: Any) -> T:
        """The gradient of adaptive average pooling. It needs `input` or `input_shape`.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        output_size: The forward op's; by default `grad_output`'s.
        padding_mode: Has no effect, since adaptive windows never leave the input. Words:
            constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input}
        params |= {"output_size": output_size, "padding_mode": padding_mode, "layout": layout,
                "input_shape": input_shape}
        return self._one("adaptive_avg_pool1d_backward", inputs, params, "grad_input")

    def adaptive_avg_pool2d_backward(self, grad_output: Tensor, input: Tensor | None = None, *,
            output_size: PerAxis | None = None, padding_mode: str | None = None,
            layout: str | None = None, input_shape: Sequence[int] | None = None,
            **params: Any) -> T:
        """The gradient of adaptive average pooling. It needs `input` or `input_shape`.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        output_size: The forward op's; by default `grad_output`'s.
        padding_mode: Has no effect, since adaptive windows never leave the input. Words:
            constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input}
        params |= {"output_size": output_size, "padding_mode": padding_mode, "layout": layout,
                "input_shape": input_shape}
        return self._one("adaptive_avg_pool2d_backward", inputs, params, "grad_input")

    def adaptive_avg_pool3d_backward(self, grad_output: Tensor, input: Tensor | None = None, *,
            output_size: PerAxis | None = None, padding_mode: str | None = None,
            layout: str | None = None, input_shape: Sequence[int] | None = None,
            **params: Any) -> T:
        """The gradient of adaptive average pooling. It needs `input` or `input_shape`.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        output_size: The forward op's; by default `grad_output`'s.
        padding_mode: Has no effect, since adaptive windows never leave the input. Words:
            constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input}
        params |= {"output_size": output_size, "padding_mode": padding_mode, "layout": layout,
                "input_shape": input_shape}
        return self._one("adaptive_avg_pool3d_backward", inputs, params, "grad_input")

    @overload
    def adaptive_max_pool1d(self, input: Tensor, output_size: PerAxis,
            return_indices: Literal[False] = False, padding_mode: str | None = None, *,
            layout: str | None = None, **params: Any) -> T: ...

    @overload
    def adaptive_max_pool1d(self, input: Tensor, output_size: PerAxis,
            return_indices: Literal[True], padding_mode: str | None = None, *,
            layout: str | None = None, **params: Any) -> tuple[T, T]: ...

    def adaptive_max_pool1d(self, input: Tensor, output_size: PerAxis, return_indices: bool = False,
            padding_mode: str | None = None, *, layout: str | None = None,
            **params: Any) -> T | tuple[T, T]:
        """The maximum of each window, with windows chosen to give an output size.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        output_size: The output's spatial size. A null item keeps the input's.
        return_indices: Whether the forward op also returns `indices`. Default: False.
        padding_mode: Has no effect, since adaptive windows never leave the input. Words:
            constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        Gives indices: Where each maximum is, as an offset in one channel's spatial block.
        """
        inputs: Inputs = {"input": input}
        params |= {"output_size": output_size, "padding_mode": padding_mode, "layout": layout}
        return self._one_or_two("adaptive_max_pool1d", inputs, params, "output", "indices",
                return_indices)

    @overload
    def adaptive_max_pool2d(self, input: Tensor, output_size: PerAxis,
            return_indices: Literal[False] = False, padding_mode: str | None = None, *,
            layout: str | None = None, **params: Any) -> T: ...

    @overload
    def adaptive_max_pool2d(self, input: Tensor, output_size: PerAxis,
            return_indices: Literal[True], padding_mode: str | None = None, *,
            layout: str | None = None, **params: Any) -> tuple[T, T]: ...

    def adaptive_max_pool2d(self, input: Tensor, output_size: PerAxis, return_indices: bool = False,
            padding_mode: str | None = None, *, layout: str | None = None,
            **params: Any) -> T | tuple[T, T]:
        """The maximum of each window, with windows chosen to give an output size.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        output_size: The output's spatial size. A null item keeps the input's.
        return_indices: Whether the forward op also returns `indices`. Default: False.
        padding_mode: Has no effect, since adaptive windows never leave the input. Words:
            constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        Gives indices: Where each maximum is, as an offset in one channel's spatial block.
        """
        inputs: Inputs = {"input": input}
        params |= {"output_size": output_size, "padding_mode": padding_mode, "layout": layout}
        return self._one_or_two("adaptive_max_pool2d", inputs, params, "output", "indices",
                return_indices)

    @overload
    def adaptive_max_pool3d(self, input: Tensor, output_size: PerAxis,
            return_indices: Literal[False] = False, padding_mode: str | None = None, *,
            layout: str | None = None, **params: Any) -> T: ...

    @overload
    def adaptive_max_pool3d(self, input: Tensor, output_size: PerAxis,
            return_indices: Literal[True], padding_mode: str | None = None, *,
            layout: str | None = None, **params: Any) -> tuple[T, T]: ...

    def adaptive_max_pool3d(self, input: Tensor, output_size: PerAxis, return_indices: bool = False,
            padding_mode: str | None = None, *, layout: str | None = None,
            **params: Any) -> T | tuple[T, T]:
        """The maximum of each window, with windows chosen to give an output size.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        output_size: The output's spatial size. A null item keeps the input's.
        return_indices: Whether the forward op also returns `indices`. Default: False.
        padding_mode: Has no effect, since adaptive windows never leave the input. Words:
            constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        Gives indices: Where each maximum is, as an offset in one channel's spatial block.
        """
        inputs: Inputs = {"input": input}
        params |= {"output_size": output_size, "padding_mode": padding_mode, "layout": layout}
        return self._one_or_two("adaptive_max_pool3d", inputs, params, "output", "indices",
                return_indices)

    def adaptive_max_pool1d_backward(self, grad_output: Tensor, input: Tensor | None = None,
            indices: Tensor | None = None, *, output_size: PerAxis | None = None,
            return_indices: bool | None = None, padding_mode: str | None = None,
            layout: str | None = None, input_shape: Sequence[int] | None = None,
            **params: Any) -> T:
        """The gradient of adaptive max pooling. It needs `input` or `indices`.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        indices: The forward op's indices, followed in preference to `input`.
        output_size: The forward op's; by default `grad_output`'s.
        return_indices: Whether the forward op also returns `indices`. Default: False.
        padding_mode: Has no effect, since adaptive windows never leave the input. Words:
            constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "indices": indices}
        params |= {"output_size": output_size, "return_indices": return_indices,
                "padding_mode": padding_mode, "layout": layout, "input_shape": input_shape}
        return self._one("adaptive_max_pool1d_backward", inputs, params, "grad_input")

    def adaptive_max_pool2d_backward(self, grad_output: Tensor, input: Tensor | None = None,
            indices: Tensor | None = None, *, output_size: PerAxis | None = None,
            return_indices: bool | None = None, padding_mode: str | None = None,
            layout: str | None = None, input_shape: Sequence[int] | None = None,
            **params: Any) -> T:
        """The gradient of adaptive max pooling. It needs `input` or `indices`.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        indices: The forward op's indices, followed in preference to `input`.
        output_size: The forward op's; by default `grad_output`'s.
        return_indices: Whether the forward op also returns `indices`. Default: False.
        padding_mode: Has no effect, since adaptive windows never leave the input. Words:
            constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "indices": indices}
        params |= {"output_size": output_size, "return_indices": return_indices,
                "padding_mode": padding_mode, "layout": layout, "input_shape": input_shape}
        return self._one("adaptive_max_pool2d_backward", inputs, params, "grad_input")

    def adaptive_max_pool3d_backward(self, grad_output: Tensor, input: Tensor | None = None,
            indices: Tensor | None = None, *, output_size: PerAxis | None = None,
            return_indices: bool | None = None, padding_mode: str | None = None,
            layout: str | None = None, input_shape: Sequence[int] | None = None,
            **params: Any) -> T:
        """The gradient of adaptive max pooling. It needs `input` or `indices`.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        indices: The forward op's indices, followed in preference to `input`.
        output_size: The forward op's; by default `grad_output`'s.
        return_indices: Whether the forward op also returns `indices`. Default: False.
        padding_mode: Has no effect, since adaptive windows never leave the input. Words:
            constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "indices": indices}
        params |= {"output_size": output_size, "return_indices": return_indices,
                "padding_mode": padding_mode, "layout": layout, "input_shape": input_shape}
        return self._one("adaptive_max_pool3d_backward", inputs, params, "grad_input")

    def lp_pool1d(self, input: Tensor, norm_type: float, kernel_size: PerAxis,
            stride: PerAxis | None = None, ceil_mode: bool | None = None, *,
            padding: Padding | None = None, dilation: PerAxis | None = None,
            layout: str | None = None, convention: str | None = None,
            padding_mode: str | None = None, **params: Any) -> T:
        """For each window, `sum(input ^ norm_type) ^ (1 / norm_type)`.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        norm_type: The power. Not 0.
        kernel_size: The window's size.
        stride: The step between windows; by default `kernel_size`.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        convention: `pytorch` raises the values as they are, and scales up a sum that `ceil_mode`
            cuts short. `onnx` raises their magnitudes, and scales nothing. Words: pytorch, onnx.
            Default: 'pytorch'.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.

        Gives output: In the input's layout.
        """
        inputs: Inputs = {"input": input}
        params |= {"norm_type": norm_type, "kernel_size": kernel_size, "stride": stride,
                "ceil_mode": ceil_mode, "padding": padding, "dilation": dilation, "layout": layout,
                "convention": convention, "padding_mode": padding_mode}
        return self._one("lp_pool1d", inputs, params, "output")

    def lp_pool2d(self, input: Tensor, norm_type: float, kernel_size: PerAxis,
            stride: PerAxis | None = None, ceil_mode: bool | None = None, *,
            padding: Padding | None = None, dilation: PerAxis | None = None,
            layout: str | None = None, convention: str | None = None,
            padding_mode: str | None = None, **params: Any) -> T:
        """For each window, `sum(input ^ norm_type) ^ (1 / norm_type)`.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        norm_type: The power. Not 0.
        kernel_size: The window's size.
        stride: The step between windows; by default `kernel_size`.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        convention: `pytorch` raises the values as they are, and scales up a sum that `ceil_mode`
            cuts short. `onnx` raises their magnitudes, and scales nothing. Words: pytorch, onnx.
            Default: 'pytorch'.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.

        Gives output: In the input's layout.
        """
        inputs: Inputs = {"input": input}
        params |= {"norm_type": norm_type, "kernel_size": kernel_size, "stride": stride,
                "ceil_mode": ceil_mode, "padding": padding, "dilation": dilation, "layout": layout,
                "convention": convention, "padding_mode": padding_mode}
        return self._one("lp_pool2d", inputs, params, "output")

    def lp_pool3d(self, input: Tensor, norm_type: float, kernel_size: PerAxis,
            stride: PerAxis | None = None, ceil_mode: bool | None = None, *,
            padding: Padding | None = None, dilation: PerAxis | None = None,
            layout: str | None = None, convention: str | None = None,
            padding_mode: str | None = None, **params: Any) -> T:
        """For each window, `sum(input ^ norm_type) ^ (1 / norm_type)`.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        norm_type: The power. Not 0.
        kernel_size: The window's size.
        stride: The step between windows; by default `kernel_size`.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        convention: `pytorch` raises the values as they are, and scales up a sum that `ceil_mode`
            cuts short. `onnx` raises their magnitudes, and scales nothing. Words: pytorch, onnx.
            Default: 'pytorch'.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.

        Gives output: In the input's layout.
        """
        inputs: Inputs = {"input": input}
        params |= {"norm_type": norm_type, "kernel_size": kernel_size, "stride": stride,
                "ceil_mode": ceil_mode, "padding": padding, "dilation": dilation, "layout": layout,
                "convention": convention, "padding_mode": padding_mode}
        return self._one("lp_pool3d", inputs, params, "output")

    def lp_pool1d_backward(self, grad_output: Tensor, input: Tensor, norm_type: float,
            kernel_size: PerAxis, stride: PerAxis | None = None, ceil_mode: bool | None = None,
            padding: Padding | None = None, dilation: PerAxis | None = None,
            padding_mode: str | None = None, *, layout: str | None = None,
            convention: str | None = None, **params: Any) -> T:
        """The gradient of Lp pooling. A window whose sum is 0 passes none.

        grad_output: The gradient of the forward op's output.
        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        norm_type: The power. Not 0.
        kernel_size: The window's size.
        stride: The step between windows; by default `kernel_size`.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        convention: `pytorch` raises the values as they are, and scales up a sum that `ceil_mode`
            cuts short. `onnx` raises their magnitudes, and scales nothing. Words: pytorch, onnx.
            Default: 'pytorch'.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input}
        params |= {"norm_type": norm_type, "kernel_size": kernel_size, "stride": stride,
                "ceil_mode": ceil_mode, "padding": padding, "dilation": dilation,
                "padding_mode": padding_mode, "layout": layout, "convention": convention}
        return self._one("lp_pool1d_backward", inputs, params, "grad_input")

    def lp_pool2d_backward(self, grad_output: Tensor, input: Tensor, norm_type: float,
            kernel_size: PerAxis, stride: PerAxis | None = None, ceil_mode: bool | None = None,
            padding: Padding | None = None, dilation: PerAxis | None = None,
            padding_mode: str | None = None, *, layout: str | None = None,
            convention: str | None = None, **params: Any) -> T:
        """The gradient of Lp pooling. A window whose sum is 0 passes none.

        grad_output: The gradient of the forward op's output.
        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        norm_type: The power. Not 0.
        kernel_size: The window's size.
        stride: The step between windows; by default `kernel_size`.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        convention: `pytorch` raises the values as they are, and scales up a sum that `ceil_mode`
            cuts short. `onnx` raises their magnitudes, and scales nothing. Words: pytorch, onnx.
            Default: 'pytorch'.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input}
        params |= {"norm_type": norm_type, "kernel_size": kernel_size, "stride": stride,
                "ceil_mode": ceil_mode, "padding": padding, "dilation": dilation,
                "padding_mode": padding_mode, "layout": layout, "convention": convention}
        return self._one("lp_pool2d_backward", inputs, params, "grad_input")

    def lp_pool3d_backward(self, grad_output: Tensor, input: Tensor, norm_type: float,
            kernel_size: PerAxis, stride: PerAxis | None = None, ceil_mode: bool | None = None,
            padding: Padding | None = None, dilation: PerAxis | None = None,
            padding_mode: str | None = None, *, layout: str | None = None,
            convention: str | None = None, **params: Any) -> T:
        """The gradient of Lp pooling. A window whose sum is 0 passes none.

        grad_output: The gradient of the forward op's output.
        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        norm_type: The power. Not 0.
        kernel_size: The window's size.
        stride: The step between windows; by default `kernel_size`.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        convention: `pytorch` raises the values as they are, and scales up a sum that `ceil_mode`
            cuts short. `onnx` raises their magnitudes, and scales nothing. Words: pytorch, onnx.
            Default: 'pytorch'.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input}
        params |= {"norm_type": norm_type, "kernel_size": kernel_size, "stride": stride,
                "ceil_mode": ceil_mode, "padding": padding, "dilation": dilation,
                "padding_mode": padding_mode, "layout": layout, "convention": convention}
        return self._one("lp_pool3d_backward", inputs, params, "grad_input")

    def max_unpool1d(self, input: Tensor, indices: Tensor, kernel_size: PerAxis,
            stride: PerAxis | None = None, padding: PerAxis | None = None,
            output_size: PerAxis | None = None, *, layout: str | None = None,
            convention: str | None = None, **params: Any) -> T:
        """Puts each value back where max pooling found it, with zeros elsewhere. Where indices
        repeat, the last value stays.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        indices: From max pooling: where each value goes within its channel, or -1.
        kernel_size: The window's size.
        stride: The step between windows; by default `kernel_size`.
        padding: What the pooling added on each side. Default: 0.
        output_size: The spatial size, or the whole shape, of what was pooled. By default it is
            the smallest that fits.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        convention: `pytorch` needs `output_size` to be less than a stride from the default.
            `onnx` takes any. Words: pytorch, onnx. Default: 'pytorch'.

        Gives output: In the input's layout.
        """
        inputs: Inputs = {"input": input, "indices": indices}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "output_size": output_size, "layout": layout, "convention": convention}
        return self._one("max_unpool1d", inputs, params, "output")

    def max_unpool2d(self, input: Tensor, indices: Tensor, kernel_size: PerAxis,
            stride: PerAxis | None = None, padding: PerAxis | None = None,
            output_size: PerAxis | None = None, *, layout: str | None = None,
            convention: str | None = None, **params: Any) -> T:
        """Puts each value back where max pooling found it, with zeros elsewhere. Where indices
        repeat, the last value stays.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        indices: From max pooling: where each value goes within its channel, or -1.
        kernel_size: The window's size.
        stride: The step between windows; by default `kernel_size`.
        padding: What the pooling added on each side. Default: 0.
        output_size: The spatial size, or the whole shape, of what was pooled. By default it is
            the smallest that fits.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        convention: `pytorch` needs `output_size` to be less than a stride from the default.
            `onnx` takes any. Words: pytorch, onnx. Default: 'pytorch'.

        Gives output: In the input's layout.
        """
        inputs: Inputs = {"input": input, "indices": indices}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "output_size": output_size, "layout": layout, "convention": convention}
        return self._one("max_unpool2d", inputs, params, "output")

    def max_unpool3d(self, input: Tensor, indices: Tensor, kernel_size: PerAxis,
            stride: PerAxis | None = None, padding: PerAxis | None = None,
            output_size: PerAxis | None = None, *, layout: str | None = None,
            convention: str | None = None, **params: Any) -> T:
        """Puts each value back where max pooling found it, with zeros elsewhere. Where indices
        repeat, the last value stays.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        indices: From max pooling: where each value goes within its channel, or -1.
        kernel_size: The window's size.
        stride: The step between windows; by default `kernel_size`.
        padding: What the pooling added on each side. Default: 0.
        output_size: The spatial size, or the whole shape, of what was pooled. By default it is
            the smallest that fits.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        convention: `pytorch` needs `output_size` to be less than a stride from the default.
            `onnx` takes any. Words: pytorch, onnx. Default: 'pytorch'.

        Gives output: In the input's layout.
        """
        inputs: Inputs = {"input": input, "indices": indices}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "output_size": output_size, "layout": layout, "convention": convention}
        return self._one("max_unpool3d", inputs, params, "output")

    def max_unpool1d_backward(self, grad_output: Tensor, indices: Tensor,
            input: Tensor | None = None, *, kernel_size: PerAxis, stride: PerAxis | None = None,
            padding: PerAxis | None = None, output_size: PerAxis | None = None,
            layout: str | None = None, convention: str | None = None,
            input_shape: Sequence[int] | None = None, **params: Any) -> T:
        """The gradient of max unpooling.

        grad_output: The gradient of the forward op's output.
        indices: From max pooling: where each value goes within its channel, or -1.
        input: The forward op's input.
        kernel_size: The window's size.
        stride: The step between windows; by default `kernel_size`.
        padding: What the pooling added on each side. Default: 0.
        output_size: The spatial size, or the whole shape, of what was pooled. By default it is
            the smallest that fits.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        convention: `pytorch` needs `output_size` to be less than a stride from the default.
            `onnx` takes any. Words: pytorch, onnx. Default: 'pytorch'.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "indices": indices, "input": input}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "output_size": output_size, "layout": layout, "convention": convention,
                "input_shape": input_shape}
        return self._one("max_unpool1d_backward", inputs, params, "grad_input")

    def max_unpool2d_backward(self, grad_output: Tensor, indices: Tensor,
            input: Tensor | None = None, *, kernel_size: PerAxis, stride: PerAxis | None = None,
            padding: PerAxis | None = None, output_size: PerAxis | None = None,
            layout: str | None = None, convention: str | None = None,
            input_shape: Sequence[int] | None = None, **params: Any) -> T:
        """The gradient of max unpooling.

        grad_output: The gradient of the forward op's output.
        indices: From max pooling: where each value goes within its channel, or -1.
        input: The forward op's input.
        kernel_size: The window's size.
        stride: The step between windows; by default `kernel_size`.
        padding: What the pooling added on each side. Default: 0.
        output_size: The spatial size, or the whole shape, of what was pooled. By default it is
            the smallest that fits.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        convention: `pytorch` needs `output_size` to be less than a stride from the default.
            `onnx` takes any. Words: pytorch, onnx. Default: 'pytorch'.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "indices": indices, "input": input}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "output_size": output_size, "layout": layout, "convention": convention,
                "input_shape": input_shape}
        return self._one("max_unpool2d_backward", inputs, params, "grad_input")

    def max_unpool3d_backward(self, grad_output: Tensor, indices: Tensor,
            input: Tensor | None = None, *, kernel_size: PerAxis, stride: PerAxis | None = None,
            padding: PerAxis | None = None, output_size: PerAxis | None = None,
            layout: str | None = None, convention: str | None = None,
            input_shape: Sequence[int] | None = None, **params: Any) -> T:
        """The gradient of max unpooling.

        grad_output: The gradient of the forward op's output.
        indices: From max pooling: where each value goes within its channel, or -1.
        input: The forward op's input.
        kernel_size: The window's size.
        stride: The step between windows; by default `kernel_size`.
        padding: What the pooling added on each side. Default: 0.
        output_size: The spatial size, or the whole shape, of what was pooled. By default it is
            the smallest that fits.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        convention: `pytorch` needs `output_size` to be less than a stride from the default.
            `onnx` takes any. Words: pytorch, onnx. Default: 'pytorch'.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "indices": indices, "input": input}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "output_size": output_size, "layout": layout, "convention": convention,
                "input_shape": input_shape}
        return self._one("max_unpool3d_backward", inputs, params, "grad_input")

    def min_pool1d(self, input: Tensor, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            padding_mode: str | None = None, *, footprint: Tensor | None = None,
            layout: str | None = None, **params: Any) -> T:
        """The minimum of each window.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input, "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "padding_mode": padding_mode,
                "layout": layout}
        return self._one("min_pool1d", inputs, params, "output")

    def min_pool2d(self, input: Tensor, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            padding_mode: str | None = None, *, footprint: Tensor | None = None,
            layout: str | None = None, **params: Any) -> T:
        """The minimum of each window.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input, "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "padding_mode": padding_mode,
                "layout": layout}
        return self._one("min_pool2d", inputs, params, "output")

    def min_pool3d(self, input: Tensor, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            padding_mode: str | None = None, *, footprint: Tensor | None = None,
            layout: str | None = None, **params: Any) -> T:
        """The minimum of each window.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input, "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "padding_mode": padding_mode,
                "layout": layout}
        return self._one("min_pool3d", inputs, params, "output")

    def min_pool1d_backward(self, grad_output: Tensor, input: Tensor,
            footprint: Tensor | None = None, *, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            padding_mode: str | None = None, layout: str | None = None, **params: Any) -> T:
        """The gradient of min pooling.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "padding_mode": padding_mode,
                "layout": layout}
        return self._one("min_pool1d_backward", inputs, params, "grad_input")

    def min_pool2d_backward(self, grad_output: Tensor, input: Tensor,
            footprint: Tensor | None = None, *, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            padding_mode: str | None = None, layout: str | None = None, **params: Any) -> T:
        """The gradient of min pooling.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "padding_mode": padding_mode,
                "layout": layout}
        return self._one("min_pool2d_backward", inputs, params, "grad_input")

    def min_pool3d_backward(self, grad_output: Tensor, input: Tensor,
            footprint: Tensor | None = None, *, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            padding_mode: str | None = None, layout: str | None = None, **params: Any) -> T:
        """The gradient of min pooling.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "padding_mode": padding_mode,
                "layout": layout}
        return self._one("min_pool3d_backward", inputs, params, "grad_input")

    def median_pool1d(self, input: Tensor, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            padding_mode: str | None = None, *, footprint: Tensor | None = None,
            layout: str | None = None, **params: Any) -> T:
        """The median of each window; the lower, if it has an even count.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input, "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "padding_mode": padding_mode,
                "layout": layout}
        return self._one("median_pool1d", inputs, params, "output")

    def median_pool2d(self, input: Tensor, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            padding_mode: str | None = None, *, footprint: Tensor | None = None,
            layout: str | None = None, **params: Any) -> T:
        """The median of each window; the lower, if it has an even count.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input, "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "padding_mode": padding_mode,
                "layout": layout}
        return self._one("median_pool2d", inputs, params, "output")

    def median_pool3d(self, input: Tensor, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            padding_mode: str | None = None, *, footprint: Tensor | None = None,
            layout: str | None = None, **params: Any) -> T:
        """The median of each window; the lower, if it has an even count.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input, "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "padding_mode": padding_mode,
                "layout": layout}
        return self._one("median_pool3d", inputs, params, "output")

    def median_pool1d_backward(self, grad_output: Tensor, input: Tensor,
            footprint: Tensor | None = None, *, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            padding_mode: str | None = None, layout: str | None = None, **params: Any) -> T:
        """The gradient of median pooling.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "padding_mode": padding_mode,
                "layout": layout}
        return self._one("median_pool1d_backward", inputs, params, "grad_input")

    def median_pool2d_backward(self, grad_output: Tensor, input: Tensor,
            footprint: Tensor | None = None, *, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            padding_mode: str | None = None, layout: str | None = None, **params: Any) -> T:
        """The gradient of median pooling.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "padding_mode": padding_mode,
                "layout": layout}
        return self._one("median_pool2d_backward", inputs, params, "grad_input")

    def median_pool3d_backward(self, grad_output: Tensor, input: Tensor,
            footprint: Tensor | None = None, *, kernel_size: PerAxis | None = None,
            stride: PerAxis | None = None, padding: Padding | None = None,
            dilation: PerAxis | None = None, ceil_mode: bool | None = None,
            padding_mode: str | None = None, layout: str | None = None, **params: Any) -> T:
        """The gradient of median pooling.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        footprint: A mask of the window's shape, in place of `kernel_size`. Its zeros are left
            out.
        kernel_size: The window's size; required without a `footprint`.
        stride: The step between windows; by default `kernel_size`.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        dilation: The step between a window's elements. Default: 1.
        ceil_mode: Rounds the output size up, keeping a partial window. Default: False.
        padding_mode: What the padding holds, which then counts as the input's own values do.
            Words: constant, zeros, reflect, replicate, circular, symmetric.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "footprint": footprint}
        params |= {"kernel_size": kernel_size, "stride": stride, "padding": padding,
                "dilation": dilation, "ceil_mode": ceil_mode, "padding_mode": padding_mode,
                "layout": layout}
        return self._one("median_pool3d_backward", inputs, params, "grad_input")

    def gaussian_filter1d(self, input: Tensor, sigma: float | Sequence[float],
            truncate: float | None = None, padding_mode: str | None = None, *,
            layout: str | None = None, **params: Any) -> T:
        """A Gaussian blur of each channel, as scipy.ndimage.gaussian_filter.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        sigma: The standard deviation in pixels, or one for each spatial axis. 0 skips an axis.
        truncate: The filter's radius, in standard deviations. Default: 4.
        padding_mode: What lies beyond the edges. Words: constant, zeros, reflect, replicate,
            circular, symmetric. Default: 'symmetric'.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input}
        params |= {"sigma": sigma, "truncate": truncate, "padding_mode": padding_mode,
                "layout": layout}
        return self._one("gaussian_filter1d", inputs, params, "output")

    def gaussian_filter2d(self, input: Tensor, sigma: float | Sequence[float],
            truncate: float | None = None, padding_mode: str | None = None, *,
            layout: str | None = None, **params: Any) -> T:
        """A Gaussian blur of each channel, as scipy.ndimage.gaussian_filter.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        sigma: The standard deviation in pixels, or one for each spatial axis. 0 skips an axis.
        truncate: The filter's radius, in standard deviations. Default: 4.
        padding_mode: What lies beyond the edges. Words: constant, zeros, reflect, replicate,
            circular, symmetric. Default: 'symmetric'.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input}
        params |= {"sigma": sigma, "truncate": truncate, "padding_mode": padding_mode,
                "layout": layout}
        return self._one("gaussian_filter2d", inputs, params, "output")

    def gaussian_filter3d(self, input: Tensor, sigma: float | Sequence[float],
            truncate: float | None = None, padding_mode: str | None = None, *,
            layout: str | None = None, **params: Any) -> T:
        """A Gaussian blur of each channel, as scipy.ndimage.gaussian_filter.

        input: [batch, channels, spatial...]; the batch, or both, may be left out.
        sigma: The standard deviation in pixels, or one for each spatial axis. 0 skips an axis.
        truncate: The filter's radius, in standard deviations. Default: 4.
        padding_mode: What lies beyond the edges. Words: constant, zeros, reflect, replicate,
            circular, symmetric. Default: 'symmetric'.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input}
        params |= {"sigma": sigma, "truncate": truncate, "padding_mode": padding_mode,
                "layout": layout}
        return self._one("gaussian_filter3d", inputs, params, "output")

    def gaussian_filter1d_backward(self, grad_output: Tensor, sigma: float | Sequence[float],
            truncate: float | None = None, padding_mode: str | None = None, *,
            layout: str | None = None, **params: Any) -> T:
        """The gradient of a Gaussian blur.

        grad_output: The gradient of the forward op's output.
        sigma: The standard deviation in pixels, or one for each spatial axis. 0 skips an axis.
        truncate: The filter's radius, in standard deviations. Default: 4.
        padding_mode: What lies beyond the edges. Words: constant, zeros, reflect, replicate,
            circular, symmetric. Default: 'symmetric'.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output}
        params |= {"sigma": sigma, "truncate": truncate, "padding_mode": padding_mode,
                "layout": layout}
        return self._one("gaussian_filter1d_backward", inputs, params, "grad_input")

    def gaussian_filter2d_backward(self, grad_output: Tensor, sigma: float | Sequence[float],
            truncate: float | None = None, padding_mode: str | None = None, *,
            layout: str | None = None, **params: Any) -> T:
        """The gradient of a Gaussian blur.

        grad_output: The gradient of the forward op's output.
        sigma: The standard deviation in pixels, or one for each spatial axis. 0 skips an axis.
        truncate: The filter's radius, in standard deviations. Default: 4.
        padding_mode: What lies beyond the edges. Words: constant, zeros, reflect, replicate,
            circular, symmetric. Default: 'symmetric'.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output}
        params |= {"sigma": sigma, "truncate": truncate, "padding_mode": padding_mode,
                "layout": layout}
        return self._one("gaussian_filter2d_backward", inputs, params, "grad_input")

    def gaussian_filter3d_backward(self, grad_output: Tensor, sigma: float | Sequence[float],
            truncate: float | None = None, padding_mode: str | None = None, *,
            layout: str | None = None, **params: Any) -> T:
        """The gradient of a Gaussian blur.

        grad_output: The gradient of the forward op's output.
        sigma: The standard deviation in pixels, or one for each spatial axis. 0 skips an axis.
        truncate: The filter's radius, in standard deviations. Default: 4.
        padding_mode: What lies beyond the edges. Words: constant, zeros, reflect, replicate,
            circular, symmetric. Default: 'symmetric'.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output}
        params |= {"sigma": sigma, "truncate": truncate, "padding_mode": padding_mode,
                "layout": layout}
        return self._one("gaussian_filter3d_backward", inputs, params, "grad_input")

    def resample_poly(self, input: Tensor, up: int, down: int, weight: Tensor | None = None, *,
            layout: str | None = None, **params: Any) -> T:
        """Changes a signal's sample rate by up / down, as scipy.signal.resample_poly.

        input: [..., samples], or with channels last [..., samples, channels].
        up: The rate is multiplied by this.
        down: The rate is divided by this.
        weight: The low-pass filter, at the upsampled rate. By default SciPy's.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: With ceil(samples * up / down) samples.
        """
        inputs: Inputs = {"input": input, "weight": weight}
        params |= {"up": up, "down": down, "layout": layout}
        return self._one("resample_poly", inputs, params, "output")

    def resample_poly_backward(self, grad_output: Tensor, input: Tensor | None = None,
            weight: Tensor | None = None, *, up: int, down: int, layout: str | None = None,
            input_shape: Sequence[int] | None = None, outputs: Sequence[str] | None = None,
            **params: Any) -> Mapping[str, T]:
        """The gradients of resampling. It needs `input` or `input_shape`.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        weight: The forward op's weight, if it had one.
        up: The rate is multiplied by this.
        down: The rate is divided by this.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.

        Gives grad_input: The gradient of the forward op's input.
        Gives grad_weight: Needs `input` and `weight`.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "weight": weight}
        params |= {"up": up, "down": down, "layout": layout, "input_shape": input_shape}
        return self._apply("resample_poly_backward", inputs, params, outputs)

    def pad(self, input: Tensor, pad: Sequence[int], mode: str | None = None,
            value: float | None = None, **params: Any) -> T:
        """Pads or crops the trailing axes of a tensor of any rank.

        input: Any tensor.
        pad: The amounts before and after each axis, last axis first. A negative amount crops.
        mode: What the padding holds. Words: constant, zeros, reflect, replicate, circular,
            symmetric. Default: 'constant'.
        value: The fill value of the mode `constant`. Default: 0.

        Gives output: The padded tensor.
        """
        inputs: Inputs = {"input": input}
        params |= {"pad": pad, "mode": mode, "value": value}
        return self._one("pad", inputs, params, "output")

    def pad_backward(self, grad_output: Tensor, pad: Sequence[int], mode: str | None = None,
            value: float | None = None, **params: Any) -> T:
        """The gradient of padding: each element sums the gradients of its copies.

        grad_output: The gradient of the padded tensor.
        pad: The amounts before and after each axis, last axis first. A negative amount crops.
        mode: What the padding holds. Words: constant, zeros, reflect, replicate, circular,
            symmetric. Default: 'constant'.
        value: The fill value of the mode `constant`. Default: 0.

        Gives grad_input: The gradient of the tensor that was padded.
        """
        inputs: Inputs = {"grad_output": grad_output}
        params |= {"pad": pad, "mode": mode, "value": value}
        return self._one("pad_backward", inputs, params, "grad_input")

    def im2col(self, input: Tensor, kernel_size: PerAxis, dilation: PerAxis | None = None,
            padding: Padding | None = None, stride: PerAxis | None = None, **params: Any) -> T:
        """Copies each window of an image into a column, as `unfold` does.

        input: [batch, channels, 1 to 3 spatial axes].
        kernel_size: The window's size.
        dilation: The step between a window's elements. Default: 1.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        stride: The step between windows. Default: 1.

        Gives output: [batch, channels * kernel elements, windows].
        """
        inputs: Inputs = {"input": input}
        params |= {"kernel_size": kernel_size, "dilation": dilation, "padding": padding,
                "stride": stride}
        return self._one("im2col", inputs, params, "output")

    def col2im(self, input: Tensor, output_size: Sequence[int], kernel_size: PerAxis,
            dilation: PerAxis | None = None, padding: Padding | None = None,
            stride: PerAxis | None = None, **params: Any) -> T:
        """Sums columns back into the windows of an image, as `fold` does.

        input: [batch, channels * kernel elements, windows].
        output_size: The image's spatial size, whose length is the number of spatial axes.
        kernel_size: The window's size.
        dilation: The step between a window's elements. Default: 1.
        padding: What is added before and after each spatial axis. Words: valid, same,
            same_upper, same_lower, preserve, full, causal. Default: 0.
        stride: The step between windows. Default: 1.

        Gives output: [batch, channels, `output_size`...].
        """
        inputs: Inputs = {"input": input}
        params |= {"output_size": output_size, "kernel_size": kernel_size, "dilation": dilation,
                "padding": padding, "stride": stride}
        return self._one("col2im", inputs, params, "output")

    def gemm(self, a: Tensor, b: Tensor, c: Tensor | None = None, trans_a: bool | None = None,
            trans_b: bool | None = None, alpha: float | None = None, beta: float | None = None,
            **params: Any) -> T:
        """The matrix product `alpha * a @ b + beta * c`.

        a: [..., rows, depth]. Leading axes broadcast with `b`'s.
        b: [..., depth, columns].
        c: Broadcast to the product's shape.
        trans_a: Swaps the last two axes of `a`. Default: False.
        trans_b: Swaps the last two axes of `b`. Default: False.
        alpha: Scales the product. Default: 1.
        beta: Scales `c`. With 0, `c` is not read. Default: 1.

        Gives output: [..., rows, columns].
        """
        inputs: Inputs = {"a": a, "b": b, "c": c}
        params |= {"trans_a": trans_a, "trans_b": trans_b, "alpha": alpha, "beta": beta}
        return self._one("gemm", inputs, params, "output")

    def matmul(self, input: Tensor, other: Tensor, **params: Any) -> T:
        """The matrix product, in which a vector is a row on the left and a column on the right.

        input: [..., rows, depth], or a vector. Leading axes broadcast.
        other: [..., depth, columns], or a vector.

        Gives output: [..., rows, columns], less a vector's axis.
        """
        inputs: Inputs = {"input": input, "other": other}
        return self._one("matmul", inputs, params, "output")

    def interpolate(self, input: Tensor, size: PerAxis | None = None,
            scale_factor: float | Sequence[float] | None = None, mode: str | None = None,
            align_corners: bool | None = None, recompute_scale_factor: bool | None = None,
            antialias: bool | None = None, *, layout: str | None = None,
            coordinate_transformation_mode: str | None = None, nearest_mode: str | None = None,
            cubic_coeff_a: float | None = None, exclude_outside: bool | None = None,
            roi: float | Sequence[float] | None = None, extrapolation_value: float | None = None,
            **params: Any) -> T:
        """Resizes 1 to 3 spatial axes, to a `size` or by a `scale_factor`.

        input: [batch, channels, spatial...].
        size: The output's spatial size.
        scale_factor: In place of `size`: what each axis is multiplied by, before it is rounded
            down.
        mode: The filter. `linear` and `cubic` take any number of axes. Words: nearest, nearest-
            exact, linear, bilinear, trilinear, cubic, bicubic, area. Default: 'nearest'.
        align_corners: The centres of the corner pixels line up, and not their outer corners.
            Default: False.
        recompute_scale_factor: Places the outputs by the rounded size, not by `scale_factor`.
            Default: False.
        antialias: Widens a linear or cubic filter on an axis that shrinks. Default: False.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        coordinate_transformation_mode: Places the outputs as ONNX's Resize does. `size` and
            `scale_factor` may then both be given. Words: half_pixel, half_pixel_symmetric,
            pytorch_half_pixel, align_corners, asymmetric, tf_half_pixel_for_nn,
            tf_crop_and_resize.
        nearest_mode: How `nearest` rounds such a place; by default `round_prefer_floor`. Words:
            round_prefer_floor, round_prefer_ceil, floor, ceil.
        cubic_coeff_a: The cubic's coefficient; by default -0.75, or -0.5 for PyTorch's
            `antialias`.
        exclude_outside: Taps past an edge are left out, and don't repeat the edge. Default:
            False.
        roi: For `tf_crop_and_resize`: each axis's start, and then each one's end, from 0 to 1.
        extrapolation_value: For `tf_crop_and_resize`: the value of an output that lies outside
            the input. Default: 0.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input}
        params |= {"size": size, "scale_factor": scale_factor, "mode": mode,
                "align_corners": align_corners, "recompute_scale_factor": recompute_scale_factor,
                "antialias": antialias, "layout": layout,
                "coordinate_transformation_mode": coordinate_transformation_mode,
                "nearest_mode": nearest_mode, "cubic_coeff_a": cubic_coeff_a,
                "exclude_outside": exclude_outside, "roi": roi,
                "extrapolation_value": extrapolation_value}
        return self._one("interpolate", inputs, params, "output")

    def interpolate_backward(self, grad_output: Tensor, input: Tensor | None = None, *,
            size: PerAxis | None = None, scale_factor: float | Sequence[float] | None = None,
            mode: str | None = None, align_corners: bool | None = None,
            recompute_scale_factor: bool | None = None, antialias: bool | None = None,
            layout: str | None = None, coordinate_transformation_mode: str | None = None,
            nearest_mode: str | None = None, cubic_coeff_a: float | None = None,
            exclude_outside: bool | None = None, roi: float | Sequence[float] | None = None,
            extrapolation_value: float | None = None, input_shape: Sequence[int] | None = None,
            **params: Any) -> T:
        """The gradient of `interpolate`. It needs `input` or `input_shape`.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input.
        size: The output's spatial size.
        scale_factor: In place of `size`: what each axis is multiplied by, before it is rounded
            down.
        mode: The filter. `linear` and `cubic` take any number of axes. Words: nearest, nearest-
            exact, linear, bilinear, trilinear, cubic, bicubic, area. Default: 'nearest'.
        align_corners: The centres of the corner pixels line up, and not their outer corners.
            Default: False.
        recompute_scale_factor: Places the outputs by the rounded size, not by `scale_factor`.
            Default: False.
        antialias: Widens a linear or cubic filter on an axis that shrinks. Default: False.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        coordinate_transformation_mode: Places the outputs as ONNX's Resize does. `size` and
            `scale_factor` may then both be given. Words: half_pixel, half_pixel_symmetric,
            pytorch_half_pixel, align_corners, asymmetric, tf_half_pixel_for_nn,
            tf_crop_and_resize.
        nearest_mode: How `nearest` rounds such a place; by default `round_prefer_floor`. Words:
            round_prefer_floor, round_prefer_ceil, floor, ceil.
        cubic_coeff_a: The cubic's coefficient; by default -0.75, or -0.5 for PyTorch's
            `antialias`.
        exclude_outside: Taps past an edge are left out, and don't repeat the edge. Default:
            False.
        roi: For `tf_crop_and_resize`: each axis's start, and then each one's end, from 0 to 1.
        extrapolation_value: For `tf_crop_and_resize`: the value of an output that lies outside
            the input. Default: 0.
        input_shape: The forward input's shape, in place of `input` when its values aren't
            needed.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input}
        params |= {"size": size, "scale_factor": scale_factor, "mode": mode,
                "align_corners": align_corners, "recompute_scale_factor": recompute_scale_factor,
                "antialias": antialias, "layout": layout,
                "coordinate_transformation_mode": coordinate_transformation_mode,
                "nearest_mode": nearest_mode, "cubic_coeff_a": cubic_coeff_a,
                "exclude_outside": exclude_outside, "roi": roi,
                "extrapolation_value": extrapolation_value, "input_shape": input_shape}
        return self._one("interpolate_backward", inputs, params, "grad_input")

    def grid_sample(self, input: Tensor, grid: Tensor, mode: str | None = None,
            padding_mode: str | None = None, align_corners: bool | None = None, *,
            layout: str | None = None, **params: Any) -> T:
        """Reads an image at the points of a grid.

        input: [batch, channels, spatial...].
        grid: [batch, the output's spatial sizes, coordinates], in either layout. A point is (x,
            y), or (x, y, z): from the last axis to the first, each from -1 to 1.
        mode: The filter, on any number of axes. Words: bilinear, linear, nearest, bicubic,
            cubic. Default: 'bilinear'.
        padding_mode: What lies outside the image. Words: zeros, border, reflection. Default:
            'zeros'.
        align_corners: -1 and 1 are the centres of the edge pixels, and not their outer edges.
            Default: False.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: In the input's layout.
        """
        inputs: Inputs = {"input": input, "grid": grid}
        params |= {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners,
                "layout": layout}
        return self._one("grid_sample", inputs, params, "output")

    def grid_sample_backward(self, grad_output: Tensor, input: Tensor, grid: Tensor,
            mode: str | None = None, padding_mode: str | None = None,
            align_corners: bool | None = None, *, layout: str | None = None,
            outputs: Sequence[str] | None = None, **params: Any) -> Mapping[str, T]:
        """The gradients of `grid_sample`.

        grad_output: The gradient of the forward op's output.
        input: [batch, channels, spatial...].
        grid: [batch, the output's spatial sizes, coordinates], in either layout. A point is (x,
            y), or (x, y, z): from the last axis to the first, each from -1 to 1.
        mode: The filter, on any number of axes. Words: bilinear, linear, nearest, bicubic,
            cubic. Default: 'bilinear'.
        padding_mode: What lies outside the image. Words: zeros, border, reflection. Default:
            'zeros'.
        align_corners: -1 and 1 are the centres of the edge pixels, and not their outer edges.
            Default: False.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives grad_input: The gradient of the forward op's input.
        Gives grad_grid: The gradient of `grid`.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input, "grid": grid}
        params |= {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners,
                "layout": layout}
        return self._apply("grid_sample_backward", inputs, params, outputs)

    def pixel_shuffle(self, input: Tensor, upscale_factor: int, mode: str | None = None, *,
            layout: str | None = None, **params: Any) -> T:
        """Spreads channels over square blocks of pixels.

        input: [any leading axes, channels, height, width].
        upscale_factor: The side of a block of pixels.
        mode: How the channels are ordered: by channel and then by place in the block (`CRD`), as
            in PyTorch, or by place first (`DCR`), as in TensorFlow. Words: CRD, DCR. Default:
            'CRD'.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input}
        params |= {"upscale_factor": upscale_factor, "mode": mode, "layout": layout}
        return self._one("pixel_shuffle", inputs, params, "output")

    def pixel_shuffle_backward(self, grad_output: Tensor, upscale_factor: int,
            mode: str | None = None, *, layout: str | None = None, **params: Any) -> T:
        """The gradient of `pixel_shuffle`.

        grad_output: The gradient of the forward op's output.
        upscale_factor: The side of a block of pixels.
        mode: How the channels are ordered: by channel and then by place in the block (`CRD`), as
            in PyTorch, or by place first (`DCR`), as in TensorFlow. Words: CRD, DCR. Default:
            'CRD'.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output}
        params |= {"upscale_factor": upscale_factor, "mode": mode, "layout": layout}
        return self._one("pixel_shuffle_backward", inputs, params, "grad_input")

    def pixel_unshuffle(self, input: Tensor, downscale_factor: int, mode: str | None = None, *,
            layout: str | None = None, **params: Any) -> T:
        """Gathers square blocks of pixels into channels.

        input: [any leading axes, channels, height, width].
        downscale_factor: The side of a block of pixels.
        mode: How the channels are ordered: by channel and then by place in the block (`CRD`), as
            in PyTorch, or by place first (`DCR`), as in TensorFlow. Words: CRD, DCR. Default:
            'CRD'.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: The result, in the input's layout.
        """
        inputs: Inputs = {"input": input}
        params |= {"downscale_factor": downscale_factor, "mode": mode, "layout": layout}
        return self._one("pixel_unshuffle", inputs, params, "output")

    def pixel_unshuffle_backward(self, grad_output: Tensor, downscale_factor: int,
            mode: str | None = None, *, layout: str | None = None, **params: Any) -> T:
        """The gradient of `pixel_unshuffle`.

        grad_output: The gradient of the forward op's output.
        downscale_factor: The side of a block of pixels.
        mode: How the channels are ordered: by channel and then by place in the block (`CRD`), as
            in PyTorch, or by place first (`DCR`), as in TensorFlow. Words: CRD, DCR. Default:
            'CRD'.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output}
        params |= {"downscale_factor": downscale_factor, "mode": mode, "layout": layout}
        return self._one("pixel_unshuffle_backward", inputs, params, "grad_input")

    def batch_norm(self, input: Tensor, running_mean: Tensor | None = None,
            running_var: Tensor | None = None, weight: Tensor | None = None,
            bias: Tensor | None = None, training: bool | None = None, momentum: float | None = None,
            eps: float | None = None, *, layout: str | None = None, **params: Any) -> T:
        """Normalises each channel: `(input - mean) / sqrt(variance + eps) * weight + bias`. It
        needs `running_mean` and `running_var`, or else `training`.

        input: [batch, channels, any further axes].
        running_mean: A value for each channel.
        running_var: A value for each channel.
        weight: A factor for each channel.
        bias: A value to add to each channel.
        training: Uses the batch's own mean and variance, and not the running ones. Default:
            False.
        momentum: The share that the input's statistics have in the new running ones. Default:
            0.1.
        eps: Added to the variance. Default: 1e-05.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input, "running_mean": running_mean, "running_var": running_var,
                "weight": weight, "bias": bias}
        params |= {"training": training, "momentum": momentum, "eps": eps, "layout": layout}
        return self._one("batch_norm", inputs, params, "output")

    def instance_norm(self, input: Tensor, running_mean: Tensor | None = None,
            running_var: Tensor | None = None, weight: Tensor | None = None,
            bias: Tensor | None = None, use_input_stats: bool | None = None,
            momentum: float | None = None, eps: float | None = None, *, layout: str | None = None,
            **params: Any) -> T:
        """Normalises each channel of each item by its own mean and variance.

        input: [batch, channels, any further axes].
        running_mean: A value for each channel.
        running_var: A value for each channel.
        weight: A factor for each channel.
        bias: A value to add to each channel.
        use_input_stats: Uses each item's own mean and variance, and not the running ones.
            Default: True.
        momentum: The share that the input's statistics have in the new running ones. Default:
            0.1.
        eps: Added to the variance. Default: 1e-05.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input, "running_mean": running_mean, "running_var": running_var,
                "weight": weight, "bias": bias}
        params |= {"use_input_stats": use_input_stats, "momentum": momentum, "eps": eps,
                "layout": layout}
        return self._one("instance_norm", inputs, params, "output")

    def group_norm(self, input: Tensor, num_groups: int, weight: Tensor | None = None,
            bias: Tensor | None = None, eps: float | None = None, *, layout: str | None = None,
            **params: Any) -> T:
        """Normalises each group of channels, in each item, by its own mean and variance.

        input: [batch, channels, any further axes].
        num_groups: How many groups the channels fall into. It must divide them.
        weight: A factor for each channel.
        bias: A value to add to each channel.
        eps: Added to the variance. Default: 1e-05.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input, "weight": weight, "bias": bias}
        params |= {"num_groups": num_groups, "eps": eps, "layout": layout}
        return self._one("group_norm", inputs, params, "output")

    def layer_norm(self, input: Tensor, normalized_shape: PerAxis, weight: Tensor | None = None,
            bias: Tensor | None = None, eps: float | None = None, **params: Any) -> T:
        """Normalises the last axes, at each position of the others, by their own mean and variance.

        input: Any tensor.
        normalized_shape: The sizes of the input's last axes, over which it is normalised.
        weight: Factors, of `normalized_shape`.
        bias: Values to add, of `normalized_shape`.
        eps: Added to the variance. Default: 1e-05.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input, "weight": weight, "bias": bias}
        params |= {"normalized_shape": normalized_shape, "eps": eps}
        return self._one("layer_norm", inputs, params, "output")

    def local_response_norm(self, input: Tensor, size: int, alpha: float | None = None,
            beta: float | None = None, k: float | None = None, *, layout: str | None = None,
            convention: str | None = None, **params: Any) -> T:
        """`input / (k + alpha * mean(input ^ 2)) ^ beta`, where the mean is over the neighbouring
        channels, with zeros past the ends.

        input: [batch, channels, any further axes].
        size: How many adjacent channels each mean is over.
        alpha: Scales the mean. Default: 0.0001.
        beta: The power. Default: 0.75.
        k: The constant. Default: 1.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.
        convention: An even `size` reaches one channel further back in `pytorch`, and further on
            in `onnx`. Words: pytorch, onnx. Default: 'pytorch'.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        params |= {"size": size, "alpha": alpha, "beta": beta, "k": k, "layout": layout,
                "convention": convention}
        return self._one("local_response_norm", inputs, params, "output")

    def relu(self, input: Tensor, **params: Any) -> T:
        """Replaces negative values with 0, and keeps NaN.

        input: Any tensor.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        return self._one("relu", inputs, params, "output")

    def relu6(self, input: Tensor, **params: Any) -> T:
        """Limits values to the range from 0 to 6.

        input: Any tensor.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        return self._one("relu6", inputs, params, "output")

    def hardtanh(self, input: Tensor, min_val: float | None = None, max_val: float | None = None,
            **params: Any) -> T:
        """Limits values to a range. A value on its edge has no gradient.

        input: Any tensor.
        min_val: The least result. Default: -1.
        max_val: The greatest result. Default: 1.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        params |= {"min_val": min_val, "max_val": max_val}
        return self._one("hardtanh", inputs, params, "output")

    def clamp(self, input: Tensor, min: float | None = None, max: float | None = None,
            **params: Any) -> T:
        """Limits values to a range. A value on its edge keeps its gradient.

        input: Any tensor.
        min: The least result; by default there is none.
        max: The greatest result, even if `min` is greater.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        params |= {"min": min, "max": max}
        return self._one("clamp", inputs, params, "output")

    def leaky_relu(self, input: Tensor, negative_slope: float | None = None, **params: Any) -> T:
        """Scales negative values.

        input: Any tensor.
        negative_slope: Their factor. Default: 0.01.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        params |= {"negative_slope": negative_slope}
        return self._one("leaky_relu", inputs, params, "output")

    def prelu(self, input: Tensor, weight: Tensor, *, layout: str | None = None,
            **params: Any) -> T:
        """Scales negative values by `weight`. One of rank 1 has a value for each channel, or one
        for all, and any other broadcasts as in NumPy.

        input: Any tensor.
        weight: Any tensor that broadcasts with it.
        layout: Where the channel axis is, in all activations, their gradients and indices.
            Words: channels_first, channels_last, NCW, NCL, NCHW, NCDHW, NWC, NLC, NHWC, NDHWC.
            Default: 'channels_first'.

        Gives output: Of the shape that both broadcast to.
        """
        inputs: Inputs = {"input": input, "weight": weight}
        params |= {"layout": layout}
        return self._one("prelu", inputs, params, "output")

    def elu(self, input: Tensor, alpha: float | None = None, **params: Any) -> T:
        """`input` where it is positive, and else `alpha * (exp(input) - 1)`.

        input: Any tensor.
        alpha: Scales the negative side. Default: 1.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        params |= {"alpha": alpha}
        return self._one("elu", inputs, params, "output")

    def selu(self, input: Tensor, alpha: float | None = None, scale: float | None = None,
            **params: Any) -> T:
        """The self-normalising activation `scale * elu(input, alpha)`.

        input: Any tensor.
        alpha: Scales the negative side. Default: 1.6732632423543772.
        scale: Scales both sides. Default: 1.0507009873554805.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        params |= {"alpha": alpha, "scale": scale}
        return self._one("selu", inputs, params, "output")

    def sigmoid(self, input: Tensor, **params: Any) -> T:
        """The logistic function `1 / (1 + exp(-input))`.

        input: Any tensor.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        return self._one("sigmoid", inputs, params, "output")

    def hardsigmoid(self, input: Tensor, alpha: float | None = None, beta: float | None = None,
            **params: Any) -> T:
        """`alpha * input + beta`, limited to the range from 0 to 1.

        input: Any tensor.
        alpha: The slope. Default: 0.16666666666666666.
        beta: The value at 0. Default: 0.5.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        params |= {"alpha": alpha, "beta": beta}
        return self._one("hardsigmoid", inputs, params, "output")

    def silu(self, input: Tensor, beta: float | None = None, **params: Any) -> T:
        """`input * sigmoid(beta * input)`, also called swish.

        input: Any tensor.
        beta: Scales the sigmoid's argument. Default: 1.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        params |= {"beta": beta}
        return self._one("silu", inputs, params, "output")

    def hardswish(self, input: Tensor, **params: Any) -> T:
        """`input * hardsigmoid(input)`.

        input: Any tensor.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        return self._one("hardswish", inputs, params, "output")

    def gelu(self, input: Tensor, approximate: str | None = None, **params: Any) -> T:
        """`input` times the standard normal distribution's cumulative function of it.

        input: Any tensor.
        approximate: With `tanh`, the cumulative function is the usual approximation by tanh.
            Words: none, tanh. Default: 'none'.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        params |= {"approximate": approximate}
        return self._one("gelu", inputs, params, "output")

    def mish(self, input: Tensor, **params: Any) -> T:
        """`input * tanh(softplus(input))`.

        input: Any tensor.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        return self._one("mish", inputs, params, "output")

    def softplus(self, input: Tensor, beta: float | None = None, threshold: float | None = None,
            **params: Any) -> T:
        """A smooth relu: `log(1 + exp(beta * input)) / beta`.

        input: Any tensor.
        beta: The sharpness. Default: 1.
        threshold: Where `beta * input` is greater, the result is `input`. Default: 20.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        params |= {"beta": beta, "threshold": threshold}
        return self._one("softplus", inputs, params, "output")

    def tanh(self, input: Tensor, **params: Any) -> T:
        """The hyperbolic tangent.

        input: Any tensor.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        return self._one("tanh", inputs, params, "output")

    def erf(self, input: Tensor, **params: Any) -> T:
        """The error function.

        input: Any tensor.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        return self._one("erf", inputs, params, "output")

    def exp(self, input: Tensor, **params: Any) -> T:
        """The exponential function.

        input: Any tensor.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        return self._one("exp", inputs, params, "output")

    def log(self, input: Tensor, **params: Any) -> T:
        """The natural logarithm.

        input: Any tensor.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        return self._one("log", inputs, params, "output")

    def sqrt(self, input: Tensor, **params: Any) -> T:
        """The square root.

        input: Any tensor.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        return self._one("sqrt", inputs, params, "output")

    def reciprocal(self, input: Tensor, **params: Any) -> T:
        """`1 / input`.

        input: Any tensor.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        return self._one("reciprocal", inputs, params, "output")

    def abs(self, input: Tensor, **params: Any) -> T:
        """The absolute value.

        input: Any tensor.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        return self._one("abs", inputs, params, "output")

    def neg(self, input: Tensor, **params: Any) -> T:
        """`-input`.

        input: Any tensor.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        return self._one("neg", inputs, params, "output")

    def floor(self, input: Tensor, **params: Any) -> T:
        """Rounds down to a whole number.

        input: Any tensor.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        return self._one("floor", inputs, params, "output")

    def ceil(self, input: Tensor, **params: Any) -> T:
        """Rounds up to a whole number.

        input: Any tensor.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        return self._one("ceil", inputs, params, "output")

    def add(self, input: Tensor, other: Tensor, alpha: float | None = None, **params: Any) -> T:
        """The sum `input + alpha * other`, broadcast as in NumPy.

        input: Any tensor.
        other: Any tensor that broadcasts with it.
        alpha: Scales `other`. Default: 1.

        Gives output: Of the shape that both broadcast to.
        """
        inputs: Inputs = {"input": input, "other": other}
        params |= {"alpha": alpha}
        return self._one("add", inputs, params, "output")

    def sub(self, input: Tensor, other: Tensor, alpha: float | None = None, **params: Any) -> T:
        """The difference `input - alpha * other`, broadcast as in NumPy.

        input: Any tensor.
        other: Any tensor that broadcasts with it.
        alpha: Scales `other`. Default: 1.

        Gives output: Of the shape that both broadcast to.
        """
        inputs: Inputs = {"input": input, "other": other}
        params |= {"alpha": alpha}
        return self._one("sub", inputs, params, "output")

    def mul(self, input: Tensor, other: Tensor, **params: Any) -> T:
        """The product `input * other`, broadcast as in NumPy.

        input: Any tensor.
        other: Any tensor that broadcasts with it.

        Gives output: Of the shape that both broadcast to.
        """
        inputs: Inputs = {"input": input, "other": other}
        return self._one("mul", inputs, params, "output")

    def div(self, input: Tensor, other: Tensor, rounding_mode: str | None = None,
            **params: Any) -> T:
        """The quotient `input / other`, broadcast as in NumPy.

        input: Any tensor.
        other: Any tensor that broadcasts with it.
        rounding_mode: Rounds the quotient to a whole number, towards 0 or down. By default it is
            not rounded. Words: trunc, floor.

        Gives output: Of the shape that both broadcast to.
        """
        inputs: Inputs = {"input": input, "other": other}
        params |= {"rounding_mode": rounding_mode}
        return self._one("div", inputs, params, "output")

    def pow(self, input: Tensor, exponent: Tensor, **params: Any) -> T:
        """`input` to the power `exponent`, broadcast as in NumPy.

        input: Any tensor.
        exponent: Any tensor that broadcasts with it.

        Gives output: Of the shape that both broadcast to.
        """
        inputs: Inputs = {"input": input, "exponent": exponent}
        return self._one("pow", inputs, params, "output")

    def remainder(self, input: Tensor, other: Tensor, **params: Any) -> T:
        """What is left of `input / other` rounded down. It has the sign of `other`.

        input: Any tensor.
        other: Any tensor that broadcasts with it.

        Gives output: Of the shape that both broadcast to.
        """
        inputs: Inputs = {"input": input, "other": other}
        return self._one("remainder", inputs, params, "output")

    def fmod(self, input: Tensor, other: Tensor, **params: Any) -> T:
        """What is left of `input / other` rounded towards 0. It has the sign of `input`.

        input: Any tensor.
        other: Any tensor that broadcasts with it.

        Gives output: Of the shape that both broadcast to.
        """
        inputs: Inputs = {"input": input, "other": other}
        return self._one("fmod", inputs, params, "output")

    def minimum(self, input: Tensor, other: Tensor, **params: Any) -> T:
        """The lesser of two values, or NaN if either is, broadcast as in NumPy.

        input: Any tensor.
        other: Any tensor that broadcasts with it.

        Gives output: Of the shape that both broadcast to.
        """
        inputs: Inputs = {"input": input, "other": other}
        return self._one("minimum", inputs, params, "output")

    def maximum(self, input: Tensor, other: Tensor, **params: Any) -> T:
        """The greater of two values, or NaN if either is, broadcast as in NumPy.

        input: Any tensor.
        other: Any tensor that broadcasts with it.

        Gives output: Of the shape that both broadcast to.
        """
        inputs: Inputs = {"input": input, "other": other}
        return self._one("maximum", inputs, params, "output")

    def eq(self, input: Tensor, other: Tensor, **params: Any) -> T:
        """Whether `input` equals `other`, broadcast as in NumPy.

        input: Any tensor.
        other: Any tensor that broadcasts with it.

        Gives output: Bool, of the shape that both broadcast to.
        """
        inputs: Inputs = {"input": input, "other": other}
        return self._one("eq", inputs, params, "output")

    def lt(self, input: Tensor, other: Tensor, **params: Any) -> T:
        """Whether `input` is less than `other`, broadcast as in NumPy.

        input: Any tensor.
        other: Any tensor that broadcasts with it.

        Gives output: Bool, of the shape that both broadcast to.
        """
        inputs: Inputs = {"input": input, "other": other}
        return self._one("lt", inputs, params, "output")

    def gt(self, input: Tensor, other: Tensor, **params: Any) -> T:
        """Whether `input` is greater than `other`, broadcast as in NumPy.

        input: Any tensor.
        other: Any tensor that broadcasts with it.

        Gives output: Bool, of the shape that both broadcast to.
        """
        inputs: Inputs = {"input": input, "other": other}
        return self._one("gt", inputs, params, "output")

    def logical_not(self, input: Tensor, **params: Any) -> T:
        """Whether `input` is 0 or false.

        input: Any tensor.

        Gives output: Bool, of the input's shape.
        """
        inputs: Inputs = {"input": input}
        return self._one("logical_not", inputs, params, "output")

    def where(self, condition: Tensor, input: Tensor, other: Tensor, **params: Any) -> T:
        """`input` where `condition` holds, and `other` elsewhere, broadcast as in NumPy.

        condition: Bool, or any tensor that is 0 where it doesn't hold.
        input: Any tensor.
        other: Any tensor.

        Gives output: Of the shape that all three broadcast to.
        """
        inputs: Inputs = {"condition": condition, "input": input, "other": other}
        return self._one("where", inputs, params, "output")

    def relu_backward(self, grad_output: Tensor, input: Tensor, **params: Any) -> T:
        """The gradient of relu: 0 where `input` is at most 0, and `grad_output` elsewhere.

        grad_output: The gradient of the forward op's output.
        input: The forward op's input, or its output.

        Gives grad_input: The gradient of the forward op's input.
        """
        inputs: Inputs = {"grad_output": grad_output, "input": input}
        return self._one("relu_backward", inputs, params, "grad_input")

    def sum(self, input: Tensor, dim: int | Sequence[int] | None = None,
            keepdim: bool | None = None, **params: Any) -> T:
        """The sum over some axes.

        input: Any tensor.
        dim: The axes to reduce, from the end if negative. By default, all of them.
        keepdim: Keeps each reduced axis, with size 1. Default: False.

        Gives output: Without the reduced axes.
        """
        inputs: Inputs = {"input": input}
        params |= {"dim": dim, "keepdim": keepdim}
        return self._one("sum", inputs, params, "output")

    def mean(self, input: Tensor, dim: int | Sequence[int] | None = None,
            keepdim: bool | None = None, **params: Any) -> T:
        """The mean over some axes.

        input: Any tensor.
        dim: The axes to reduce, from the end if negative. By default, all of them.
        keepdim: Keeps each reduced axis, with size 1. Default: False.

        Gives output: Without the reduced axes.
        """
        inputs: Inputs = {"input": input}
        params |= {"dim": dim, "keepdim": keepdim}
        return self._one("mean", inputs, params, "output")

    def amax(self, input: Tensor, dim: int | Sequence[int] | None = None,
            keepdim: bool | None = None, **params: Any) -> T:
        """The largest value over some axes: NaN if any is, and -Infinity if there are none.

        input: Any tensor.
        dim: The axes to reduce, from the end if negative. By default, all of them.
        keepdim: Keeps each reduced axis, with size 1. Default: False.

        Gives output: Without the reduced axes.
        """
        inputs: Inputs = {"input": input}
        params |= {"dim": dim, "keepdim": keepdim}
        return self._one("amax", inputs, params, "output")

    def amin(self, input: Tensor, dim: int | Sequence[int] | None = None,
            keepdim: bool | None = None, **params: Any) -> T:
        """The smallest value over some axes: NaN if any is, and Infinity if there are none.

        input: Any tensor.
        dim: The axes to reduce, from the end if negative. By default, all of them.
        keepdim: Keeps each reduced axis, with size 1. Default: False.

        Gives output: Without the reduced axes.
        """
        inputs: Inputs = {"input": input}
        params |= {"dim": dim, "keepdim": keepdim}
        return self._one("amin", inputs, params, "output")

    def norm(self, input: Tensor, p: float | None = None, dim: int | Sequence[int] | None = None,
            keepdim: bool | None = None, **params: Any) -> T:
        """The vector norm over some axes: `sum(abs(input) ** p) ** (1 / p)`.

        input: Any tensor.
        p: The order: any positive number, or `Infinity`. Default: 2.
        dim: The axes to reduce, from the end if negative. By default, all of them.
        keepdim: Keeps each reduced axis, with size 1. Default: False.

        Gives output: Without the reduced axes.
        """
        inputs: Inputs = {"input": input}
        params |= {"p": p, "dim": dim, "keepdim": keepdim}
        return self._one("norm", inputs, params, "output")

    def argmax(self, input: Tensor, dim: int | None = None, keepdim: bool | None = None,
            select_last_index: bool | None = None, **params: Any) -> T:
        """Where the largest value is along an axis. NaN is larger than any number.

        input: Any tensor.
        dim: The axis to search along, from the end if negative. By default the input is
            flattened.
        keepdim: Keeps each reduced axis, with size 1. Default: False.
        select_last_index: Of equal values, gives the last and not the first. Default: False.

        Gives output: Without that axis.
        """
        inputs: Inputs = {"input": input}
        params |= {"dim": dim, "keepdim": keepdim, "select_last_index": select_last_index}
        return self._one("argmax", inputs, params, "output")

    def topk(self, input: Tensor, k: int, dim: int | None = None, largest: bool | None = None,
            sorted: bool | None = None, **params: Any) -> tuple[T, T]:
        """The `k` largest values along an axis, largest first. NaN is larger than any number, and
        equal values keep their order.

        input: Any tensor.
        k: How many values to give.
        dim: The axis to search along; from the end if negative. Default: -1.
        largest: With false, the smallest values are given. Default: True.
        sorted: The values are in order either way. Default: True.

        Gives values: Of the input's shape, but with `k` on that axis.
        Gives indices: Where each is on the axis.
        """
        inputs: Inputs = {"input": input}
        params |= {"k": k, "dim": dim, "largest": largest, "sorted": sorted}
        return cast("tuple[T, T]", self._several("topk", inputs, params, "values", "indices"))

    def softmax(self, input: Tensor, dim: int | None = None, **params: Any) -> T:
        """`exp(input)`, scaled so that it sums to 1 along an axis.

        input: Any tensor.
        dim: The axis to normalise along, from the end if negative. As in PyTorch, the default is
            0 for a rank of 0, 1 or 3, and else 1.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        params |= {"dim": dim}
        return self._one("softmax", inputs, params, "output")

    def log_softmax(self, input: Tensor, dim: int | None = None, **params: Any) -> T:
        """The logarithm of softmax, which is accurate where softmax would underflow.

        input: Any tensor.
        dim: The axis to normalise along, from the end if negative. As in PyTorch, the default is
            0 for a rank of 0, 1 or 3, and else 1.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        params |= {"dim": dim}
        return self._one("log_softmax", inputs, params, "output")

    def cross_entropy(self, input: Tensor, target: Tensor, weight: Tensor | None = None,
            ignore_index: int | None = None, reduction: str | None = None,
            label_smoothing: float | None = None, **params: Any) -> T:
        """The cross-entropy between `softmax(input)` and `target`, for each item.

        input: Logits: [classes], or [batch, classes, ...].
        target: Each item's class, in the input's shape without the classes; or probabilities, in
            the input's shape.
        weight: [classes]. Scales each class's loss, and its count in the mean.
        ignore_index: An item with this target has no loss, and doesn't count in the mean.
            Default: -100.
        reduction: How the items' losses are combined. Words: mean, sum, none. Default: 'mean'.
        label_smoothing: The share of each target, from 0 to 1, that is spread over all classes.
            Default: 0.

        Gives output: A scalar, or with the reduction `none`, a loss for each item.
        """
        inputs: Inputs = {"input": input, "target": target, "weight": weight}
        params |= {"ignore_index": ignore_index, "reduction": reduction,
                "label_smoothing": label_smoothing}
        return self._one("cross_entropy", inputs, params, "output")

    def mse_loss(self, input: Tensor, target: Tensor, reduction: str | None = None,
            **params: Any) -> T:
        """The squared difference between `input` and `target`.

        input: Any tensor.
        target: Broadcast to the input's shape.
        reduction: How the items' losses are combined. Words: mean, sum, none. Default: 'mean'.

        Gives output: A scalar, or with the reduction `none`, of the input's shape.
        """
        inputs: Inputs = {"input": input, "target": target}
        params |= {"reduction": reduction}
        return self._one("mse_loss", inputs, params, "output")

    def binary_cross_entropy_with_logits(self, input: Tensor, target: Tensor,
            weight: Tensor | None = None, pos_weight: Tensor | None = None,
            reduction: str | None = None, **params: Any) -> T:
        """The cross-entropy between `sigmoid(input)` and `target`, for each element.

        input: Logits, of any shape.
        target: Probabilities. This and the weights broadcast to the input's shape.
        weight: Scales each loss.
        pos_weight: Scales the loss of the positive class.
        reduction: How the items' losses are combined. Words: mean, sum, none. Default: 'mean'.

        Gives output: A scalar, or with the reduction `none`, of the input's shape.
        """
        inputs: Inputs = {"input": input, "target": target, "weight": weight,
                "pos_weight": pos_weight}
        params |= {"reduction": reduction}
        return self._one("binary_cross_entropy_with_logits", inputs, params, "output")

    def reshape(self, input: Tensor, shape: Sequence[int], **params: Any) -> T:
        """The same values, in row-major order, under another shape.

        input: Any tensor.
        shape: The new shape. One size may be -1, to be inferred.

        Gives output: Of the new shape.
        """
        inputs: Inputs = {"input": input}
        params |= {"shape": shape}
        return self._one("reshape", inputs, params, "output")

    def flatten(self, input: Tensor, start_dim: int | None = None, end_dim: int | None = None,
            **params: Any) -> T:
        """Merges consecutive axes into one.

        input: Any tensor.
        start_dim: The first axis to merge. Default: 0.
        end_dim: The last axis to merge. Default: -1.

        Gives output: Of the new shape.
        """
        inputs: Inputs = {"input": input}
        params |= {"start_dim": start_dim, "end_dim": end_dim}
        return self._one("flatten", inputs, params, "output")

    def squeeze(self, input: Tensor, dim: int | Sequence[int] | None = None, **params: Any) -> T:
        """Removes axes of size 1.

        input: Any tensor.
        dim: The axis, or axes, to remove if they have size 1; by default all.

        Gives output: Of the new shape.
        """
        inputs: Inputs = {"input": input}
        params |= {"dim": dim}
        return self._one("squeeze", inputs, params, "output")

    def unsqueeze(self, input: Tensor, dim: int, **params: Any) -> T:
        """Adds an axis of size 1.

        input: Any tensor.
        dim: The new axis's place; from the end if negative.

        Gives output: Of the new shape.
        """
        inputs: Inputs = {"input": input}
        params |= {"dim": dim}
        return self._one("unsqueeze", inputs, params, "output")

    def permute(self, input: Tensor, dims: Sequence[int], **params: Any) -> T:
        """Reorders the axes.

        input: Any tensor.
        dims: For each axis of the output, the input's axis that it is.

        Gives output: The same values.
        """
        inputs: Inputs = {"input": input}
        params |= {"dims": dims}
        return self._one("permute", inputs, params, "output")

    def transpose(self, input: Tensor, dim0: int, dim1: int, **params: Any) -> T:
        """Swaps two axes.

        input: Any tensor.
        dim0: One axis.
        dim1: The other.

        Gives output: The same values.
        """
        inputs: Inputs = {"input": input}
        params |= {"dim0": dim0, "dim1": dim1}
        return self._one("transpose", inputs, params, "output")

    def flip(self, input: Tensor, dims: Sequence[int], **params: Any) -> T:
        """Reverses the order along some axes.

        input: Any tensor.
        dims: The axes to reverse.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        params |= {"dims": dims}
        return self._one("flip", inputs, params, "output")

    def slice(self, input: Tensor, dim: int | None = None, start: int | None = None,
            end: int | None = None, step: int | None = None, **params: Any) -> T:
        """The positions `start:end:step` along an axis, as in Python.

        input: Any tensor.
        dim: The axis; from the end if negative. Default: 0.
        start: The first position; from the end if negative. Default: 0.
        end: The position before which it stops; by default the axis's size.
        step: The distance between positions. Default: 1.

        Gives output: The positions that are in range.
        """
        inputs: Inputs = {"input": input}
        params |= {"dim": dim, "start": start, "end": end, "step": step}
        return self._one("slice", inputs, params, "output")

    def narrow(self, input: Tensor, dim: int, start: int, length: int, **params: Any) -> T:
        """Consecutive positions along an axis.

        input: Any tensor.
        dim: The axis; from the end if negative.
        start: The first position; from the end if negative.
        length: How many positions.

        Gives output: Of size `length` on `dim`.
        """
        inputs: Inputs = {"input": input}
        params |= {"dim": dim, "start": start, "length": length}
        return self._one("narrow", inputs, params, "output")

    def select(self, input: Tensor, dim: int, index: int, **params: Any) -> T:
        """One position along an axis.

        input: Any tensor.
        dim: The axis; from the end if negative.
        index: The position; from the end if negative.

        Gives output: Without that axis.
        """
        inputs: Inputs = {"input": input}
        params |= {"dim": dim, "index": index}
        return self._one("select", inputs, params, "output")

    def expand(self, input: Tensor, size: Sequence[int], **params: Any) -> T:
        """Repeats axes of size 1, as broadcasting does.

        input: Any tensor.
        size: The new shape, which may have more axes in front. -1 keeps a size.

        Gives output: Of the new shape.
        """
        inputs: Inputs = {"input": input}
        params |= {"size": size}
        return self._one("expand", inputs, params, "output")

    def tile(self, input: Tensor, dims: Sequence[int], **params: Any) -> T:
        """Repeats the whole tensor along each axis.

        input: Any tensor.
        dims: How many copies go along each of the last axes.

        Gives output: The copies, side by side.
        """
        inputs: Inputs = {"input": input}
        params |= {"dims": dims}
        return self._one("tile", inputs, params, "output")

    def index_select(self, input: Tensor, index: Tensor, dim: int, **params: Any) -> T:
        """The slices at some positions along an axis.

        input: Any tensor.
        index: A vector of positions; from the end if negative.
        dim: The axis to index; from the end if negative.

        Gives output: As `input`, with one position on `dim` for each index.
        """
        inputs: Inputs = {"input": input, "index": index}
        params |= {"dim": dim}
        return self._one("index_select", inputs, params, "output")

    def gather(self, input: Tensor, index: Tensor, dim: int, **params: Any) -> T:
        """For each element of `index`, the input's at that position along an axis.

        input: Any tensor.
        index: Positions on `dim`, with the input's rank; from the end if negative.
        dim: The axis to index; from the end if negative.

        Gives output: Of the shape of `index`.
        """
        inputs: Inputs = {"input": input, "index": index}
        params |= {"dim": dim}
        return self._one("gather", inputs, params, "output")

    def cast(self, input: Tensor, to: str, **params: Any) -> T:
        """Converts to another dtype, as `Tensor.to` does. To an integer type, it truncates and
        wraps.

        input: Any tensor.
        to: The output's dtype. Words: float16, bfloat16, float32, float64, bool, uint8, int8,
            uint16, int16, uint32, int32, uint64, int64.

        Gives output: Of the input's shape.
        """
        inputs: Inputs = {"input": input}
        params |= {"to": to}
        return self._one("cast", inputs, params, "output")

    def cat(self, tensors: Sequence[Tensor], dim: int | None = None, **params: Any) -> T:
        """Joins tensors along an axis.

        tensors: Of one shape, but for their sizes on `dim`.
        dim: The axis to join along; from the end if negative. Default: 0.

        Gives output: The tensors, one after another.
        """
        inputs: Inputs = {"tensors": tensor_list(tensors)}
        params |= {"dim": dim}
        return self._one("cat", inputs, params, "output")
