"""The geometry of charts. Places are percentages, so that one drawing fits any width without a script."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple


class Axis(NamedTuple):
    low: float
    high: float
    ticks: list[float]

    def at(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(100 * min(1, max(0, share)), 2)

    def down(self, value: float) -> float:
        return round(100 - self.at(value), 2)


def axis(values: Iterable[float | None], steps: int = 2, *, whole: bool = False) -> Axis:
    """Round ticks that cover the values in about `steps` steps."""
    known = [value for value in values if value is not None and math.isfinite(value)] or [0]
    low, high = min(known), max(known)
    rough = (high - low or abs(high) or 1) / steps
    power = 10.0 ** math.floor(math.log10(rough))
    sizes = (1, 2, 3, 4, 5, 10) if whole else (1, 1.5, 2, 2.5, 3, 4, 5, 10)
    step = max(int(whole), next(size * power for size in sizes if size * power >= rough * (1 - 1e-9)))
    first = math.floor(low / step + 1e-9)
    ticks = [n * step for n in range(first, max(first + 1, math.ceil(high / step - 1e-9)) + 1)]
    return Axis(ticks[0], ticks[-1], ticks)


def pluck(points: Sequence[Mapping[str, Any]], *keys: str) -> list[float | None]:
    return [point.get(key) for point in points for key in keys]


def path(points: Sequence[Mapping[str, Any]], y: Axis, top: str, bottom: str | None = None) -> str:
    """The path of a line through one key, or of a band between two. Unknown points leave a gap."""
    paths = []
    placed = [(round(100 * (index + 0.5) / len(points), 2), point) for index, point in enumerate(points)]
    for is_known, group in groupby(placed, key=lambda item: item[1].get(top) is not None):
        if is_known:
            stretch = list(group)
            corners = [(x, point[top]) for x, point in stretch]
            corners += [(x, point[bottom]) for x, point in reversed(stretch) if bottom]
            paths.append("M" + "L".join(f"{x} {y.down(value)}" for x, value in corners) + "Z" * bool(bottom))
    return "".join(paths)


def crowd(placed: list[tuple[float, float]], x: float, y: float) -> int:
    """Place a label, and say how many earlier ones are so near that it must go below them."""
    placed.append((x, y))
    return sum(abs(x - other_x) < 12 and abs(y - other_y) < 7 for other_x, other_y in placed) - 1
