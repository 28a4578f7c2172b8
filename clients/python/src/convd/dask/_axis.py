"""Cuts one spatial axis into blocks, each with the halo that its windows read.

The "wide" side of an op is the one that windows slide over: a convolution's input, or a
transposed one's output. The "narrow" side has one element for each window.
"""

import itertools
from collections.abc import Iterable, Sequence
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


def per_axis(value: Any, rank: int) -> list[int]:
    """The items of a param that the daemon has accepted."""
    values = value if isinstance(value, list) else [value]
    return list(map(int, values * rank if len(values) == 1 else values))
