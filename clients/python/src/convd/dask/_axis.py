"""Cuts one spatial axis into blocks, each with the halo that its windows read.

The "wide" side of an op is the one that windows slide over: a convolution's input, or a
transposed one's output. The "narrow" side has one element for each window.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Span = tuple[int, int]


@dataclass(frozen=True)
class Block:
    narrow: Span
    wide: Span
    padding: Span


@dataclass(frozen=True)
class Axis:
    size: int  # of the wide side
    windows: int
    reach: int  # of one window, with its dilation
    stride: int
    padding: Span

    def touching(self) -> Span:
        """The windows that overlap the data, and don't lie wholly in the padding."""
        first = max((self.padding[0] - self.reach) // self.stride + 1, 0)
        return first, min(self._first_window_from(self.size), self.windows)

    def meets_data(self) -> bool:
        first, end = self.touching()
        return first < end

    def cuts_for(self, wide_chunks: Sequence[int]) -> list[int]:
        return [self._first_window_from(start) for start, _ in spans(wide_chunks)[1:]]

    def blocks(self, cuts: Iterable[int], extent: Span) -> list[Block]:
        """Cuts the windows of `extent`, but never so that a block holds only padding."""
        first, end = self.touching()
        edges = [extent[0], *sorted({cut for cut in cuts if first < cut < end}), extent[1]]
        return [self._block(span) for span in itertools.pairwise(edges)]

    def _first_window_from(self, position: int) -> int:
        return -(-(position + self.padding[0]) // self.stride)

    def _block(self, narrow: Span) -> Block:
        start = narrow[0] * self.stride - self.padding[0]
        stop = (narrow[1] - 1) * self.stride - self.padding[0] + self.reach
        # What ceil_mode adds past the padding is not padding: an average doesn't count it.
        after = min(max(stop - self.size, 0), self.padding[1])
        return Block(narrow, (max(start, 0), min(stop, self.size)), (max(-start, 0), after))


def spans(chunks: Sequence[int]) -> list[Span]:
    return list(itertools.pairwise(itertools.accumulate(chunks, initial=0)))


def per_axis(params: Mapping[str, Any], name: str, default: Any, rank: int) -> list[Any]:
    value = params.get(name, default)
    values = value if isinstance(value, list) else [value] * rank
    if len(values) != rank:
        raise ValueError(f"{name} needs one value or {rank}, but got {value}")
    return values


def sliding(size: int, reach: int, stride: int, padding: Any, ceil_mode: bool) -> Axis:
    """The axis of a convolution or pooling whose input has this size."""
    before, after = _pair(padding, size, reach, stride)
    slack = before + size + after - reach
    windows = slack // stride + 1
    sized_by_word = str(padding).lower().startswith(("same", "preserve"))
    if ceil_mode and not sized_by_word and slack % stride and windows * stride < before + size:
        windows += 1
    return Axis(size, windows, reach, stride, (before, after))


def transposed(windows: int, reach: int, stride: int, padding: Any, extra: int) -> Axis:
    """The axis of a transposed convolution whose input has this many elements."""
    before, after = _pair(padding, windows * stride, reach, stride)
    same = str(padding).lower().startswith("same")
    size = windows * stride if same else (windows - 1) * stride + reach - before - after + extra
    return Axis(size, windows, reach, stride, (before, after))


def _pair(padding: Any, size: int, reach: int, stride: int) -> Span:
    if isinstance(padding, int):
        return padding, padding
    if not isinstance(padding, str):
        before, after = padding
        return before, after
    word = padding.lower()
    windows = size if word == "preserve" else -(-size // stride)
    total = max((windows - 1) * stride + reach - size, 0)
    lower = total - total // 2, total // 2
    words = {"valid": (0, 0), "full": (reach - 1, reach - 1), "causal": (reach - 1, 0)}
    words |= {
        "same": lower[::-1],
        "same_upper": lower[::-1],
        "same_lower": lower,
        "preserve": lower,
    }
    if word not in words:
        raise ValueError(f"padding must be numbers or one of {', '.join(words)}, not {padding!r}")
    return words[word]
