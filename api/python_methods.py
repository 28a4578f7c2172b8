"""The Python client's op methods: one for each entry of GET /v1/ops.

Arguments come in PyTorch's order: the required inputs and params, and then the optional ones. An
input that says "list" takes a sequence of tensors.
"""

import textwrap
from dataclasses import dataclass

from reference import COMMON_PARAMS, family_name
from schemas import Json

HEADER = '''"""The ops as calls that read like torch.nn.functional.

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
'''
TYPES = {
    "boolean": "bool",
    "integer": "int",
    "number": "float",
    "word": "str",
    "letters": "str",
    "per_axis": "PerAxis",
    "padding": "Padding",
    "integers": "Sequence[int]",
    "axes": "int | Sequence[int]",
    "numbers": "float | Sequence[float]",
}
# Where the table lists arguments in another order than PyTorch does.
ORDERS = {
    "conv_transposeNd": "input weight bias stride padding output_padding groups dilation",
    "avg_poolNd": "input kernel_size stride padding ceil_mode count_include_pad divisor_override",
    "interpolate": "input size scale_factor mode align_corners recompute_scale_factor antialias",
    "deform_conv2d": "input offset weight bias stride padding dilation mask",
    "lp_poolNd": "input norm_type kernel_size stride ceil_mode",
    "im2col": "input kernel_size dilation padding stride",
    "col2im": "input output_size kernel_size dilation padding stride",
}
# PyTorch lacks these, or has them after the params, so they would shift the arguments that follow.
KEYWORD_ONLY = {"convention", "layout", "weight_layout", "flip", "footprint", "mask"}
WIDTH = 100


@dataclass(frozen=True)
class Argument:
    name: str
    type: str
    required: bool
    about: str
    is_input: bool

    def declared(self) -> str:
        return f"{self.name}: {self.type}" + ("" if self.required else " | None = None")

    def passed(self) -> str:
        is_list = self.type == "Sequence[Tensor]"
        return f'"{self.name}": ' + (f"tensor_list({self.name})" if is_list else self.name)


def of_input(port: Json) -> Argument:
    kind = "Sequence[Tensor]" if port.get("list") else "Tensor"
    return Argument(port["name"], kind, port["required"], port["description"], True)


def of_param(param: Json) -> Argument:
    kind = TYPES.get(param["type"], "Any")
    about = param["description"]
    if "words" in param:
        about += " Words: " + ", ".join(param["words"]) + "."
    if param["default"] is not None:
        about += f" Default: {param['default']!r}."
    return Argument(param["name"], kind, param["required"], about, False)


def arguments(op: Json) -> tuple[list[Argument], list[Argument]]:
    """Those that may be given by position, and those that may not."""
    inputs = [of_input(port) for port in op["inputs"]]
    params = [of_param(param) for param in op["params"] if param["name"] not in COMMON_PARAMS]
    # A gradient takes the forward's tensors, and then its params by name.
    if op["name"].endswith("_backward") and not all(each.required for each in inputs):
        return sorted(inputs, key=lambda each: not each.required), params
    every = sorted(inputs + params, key=lambda each: not each.required)
    if order := ORDERS.get(family_name(op)):
        leading = [each for name in order.split() for each in every if each.name == name]
    else:
        leading = [each for each in every if each.name not in KEYWORD_ONLY]
    return leading, [each for each in every if each not in leading]


def filled(start: str, items: list[str], end: str, indent: int) -> list[str]:
    """`start`, the items between commas, and `end`, broken only between items."""
    text = ", ".join(item.replace(" ", "\0") for item in items)
    lines = textwrap.wrap(
        start.replace(" ", "\0") + text + end.replace(" ", "\0"),
        WIDTH,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + 8),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\0", " ") for line in lines]


def signature(op: Json, positional: list[str], keywords: list[str], end: str) -> list[str]:
    items = ["self", *positional, *(["*", *keywords] if keywords else []), "**params: Any"]
    return filled(f"def {op['name']}(", items, f") -> {end}", 4)


def docstring(op: Json, documented: list[Argument], returns: list[Json]) -> list[str]:
    def paragraph(text: str, hanging: int) -> list[str]:
        escaped = text.replace("\\", "\\\\").replace('"""', "'''")
        return textwrap.wrap(escaped, WIDTH - 11, subsequent_indent=" " * hanging)

    lines = [*paragraph(op["summary"], 0), ""]
    for each in documented:
        lines += paragraph(f"{each.name}: {each.about}", 4)
    lines.append("")
    for port in returns:
        lines += paragraph(f"Gives {port['name']}: {port['description']}", 4)
    return textwrap.indent('"""' + "\n".join(lines) + '\n"""', " " * 8).splitlines()


def overloads(
    op: Json, positional: list[Argument], keywords: list[Argument], flag: str
) -> list[str]:
    """The flag adds a second result. It is named if it follows an argument that has a default."""
    at = [each.name for each in positional].index(flag)
    before, after, named = (
        [each.declared() for each in part]
        for part in (positional[:at], positional[at + 1 :], keywords)
    )
    off, on = f"{flag}: Literal[False] = False", f"{flag}: Literal[True]"
    if all(each.required for each in positional[:at]):
        paired = signature(op, [*before, on, *after], named, "tuple[T, T]: ...")
    else:
        paired = signature(op, before, [on, *after, *named], "tuple[T, T]: ...")
    single = signature(op, [*before, off, *after], named, "T: ...")
    return ["    @overload", *single, "", "    @overload", *paired, ""]


def method(op: Json) -> str:
    positional, keywords = arguments(op)
    every = positional + keywords
    returns = [port for port in op["outputs"] if port["default"]]
    wanted = ", ".join(f'"{port["name"]}"' for port in returns)
    flags = {f"return_{port['name']}": port for port in op["outputs"] if not port["default"]}
    flag = next((each.name for each in positional if each.name in flags), None)
    declared = [f"{flag}: bool = False" if a.name == flag else a.declared() for a in positional]
    named, lines = [each.declared() for each in keywords], []
    if op["name"].endswith("_backward") and len(op["outputs"]) > 1:
        named.append("outputs: Sequence[str] | None = None")
        result, call = "Mapping[str, T]", 'self._apply("{}", inputs, params, outputs)'
    elif flag:
        lines = overloads(op, positional, keywords, flag)
        returns.append(flags[flag])
        result = "T | tuple[T, T]"
        call = (
            f'self._one_or_two("{{}}", inputs, params, {wanted}, "{flags[flag]["name"]}", {flag})'
        )
    elif len(returns) == 1:
        result, call = "T", f'self._one("{{}}", inputs, params, {wanted})'
    else:
        result = f"tuple[{', '.join('T' * len(returns))}]"
        call = f'cast("{result}", self._several("{{}}", inputs, params, {wanted}))'
    lines += signature(op, declared, named, f"{result}:") + docstring(op, every, returns)
    lines += filled(
        "inputs: Inputs = {", [each.passed() for each in every if each.is_input], "}", 8
    )
    if params := [each.passed() for each in every if not each.is_input and each.name != flag]:
        lines += filled("params |= {", params, "}", 8)
    head, *rest = call.format(op["name"]).split(", ")
    return "\n".join(lines + filled("return ", [head, *rest], "", 8)) + "\n"


def module(ops: list[Json]) -> str:
    return "\n".join([HEADER, *map(method, ops)])
