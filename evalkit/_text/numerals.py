"""Numbers as a reader sees them: enough digits to tell them apart, and no more."""

import math
from collections.abc import Callable, Iterable

from evalkit._text import Message, message

Format = Callable[[float], str]


def format_for(
    values: Iterable[float],
    *,
    signed: bool = False,
    extra: int = 0,
    apart: Iterable[tuple[float, float]] = (),
) -> Format:
    """Return a function that formats all of `values` with the same number of decimals.

    The largest value gets three significant digits and `extra` more. Digits are added until the
    values' range, and the width of each interval in `apart`, shows at least two.
    """
    finite = [value for value in values if math.isfinite(value)]
    size = max(map(abs, finite), default=0.0) or 1.0
    digits = 3 + extra
    for low, high in [(min(finite, default=0), max(finite, default=0)), *apart]:
        if size * 1e-9 < high - low < math.inf:
            digits = min(max(digits, _exponent(size) - _exponent(high - low) + 2), 7)
    is_fixed = 1e-4 <= size < 1e9
    decimals = max(digits - 1 - _exponent(size), 0) if is_fixed else digits - 1

    def write(value: float) -> str:
        if math.isnan(value):
            return "–"
        text = "∞" if math.isinf(value) else f"{abs(value):,.{decimals}{'f' if is_fixed else 'e'}}"
        if value == 0:
            return "0"
        # Which side of zero an interval ends on is the point of it, so nothing is rounded to zero.
        if abs(value) > size * 1e-9 and not text.strip("0."):
            text = f"{abs(value):.1g}"
        return ("−" if value < 0 else "+" if signed else "") + text

    return write


def hundredths(values: Iterable[float], *, signed: bool = False, sign: str = "") -> Format:
    """Like `format_for`, but writes proportions as ``49.1%`` or ``+2.5`` percentage points."""
    write = format_for([100 * value for value in values], signed=signed)
    return lambda share: write(100 * share) + (sign if math.isfinite(share) else "")


def given(value: float, *, share: bool = False) -> str:
    """Format a number that the author chose, such as a margin, without rounding it."""
    if share:
        return given(100 * value) + "%"
    return f"{value:,.10g}".replace("-", "−", value < 0)


def p_value(p: float, alpha: float) -> str:
    """Format `p` with three significant digits, or more if rounding would cross `alpha`."""
    if math.isnan(p):
        return "–"
    if p < 1e-300:  # where a tail underflows, its digits mean nothing
        return "< 1e-300"
    for digits in range(3, 17):
        text = f"{p:.{digits}g}"
        if (float(text) < alpha, float(text) > alpha) == (p < alpha, p > alpha):
            break
    return text


def level(alpha: float) -> str:
    """Format the confidence level that goes with `alpha`, such as ``95%``."""
    return f"{100 * (1 - alpha):.6g}%"


def span(interval: tuple[float, float], write: Format) -> Message:
    """Format an interval for a table's cell."""
    low, high = interval
    if math.isinf(low) and math.isinf(high):
        return message("report.unbounded")
    return message("report.span", low=write(low), high=write(high))


def fixed(value: float, decimals: int = 3, *, signed: bool = False) -> str:
    """Format a number with a fixed count of decimals and a true minus sign."""
    text = f"{value:{'+' if signed else ''}z.{decimals}f}".replace("-", "−")
    return "–" if math.isnan(value) else text


def percent(share: float, decimals: int = 0) -> str:
    return f"{share:.{decimals}%}"


def duration(seconds: float) -> Message:
    """Format a duration in the largest unit of which it has at least two."""
    units = ("days", 86_400), ("hours", 3_600), ("minutes", 60)
    unit, size = next((each for each in units if seconds >= 2 * each[1]), ("seconds", 1))
    return message(f"report.{unit}", n=f"{seconds / size:,.{int(seconds < 9.95 * size)}f}")


def _exponent(value: float) -> int:
    return math.floor(math.log10(value) + 1e-12)
