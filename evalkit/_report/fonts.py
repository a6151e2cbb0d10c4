"""Which of this machine's fonts a figure for a paper is set in."""

from collections.abc import Iterable
from functools import cache

from matplotlib import font_manager

#: Comes with matplotlib. The page is laid out with it alone, so it is the same on any machine.
BUNDLED = "DejaVu Sans"

_LATIN = ("Arial", "Liberation Sans")
_CHINESE = (
    "Noto Sans CJK SC",
    "Noto Sans SC",
    "Source Han Sans SC",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "Heiti SC",
    "SimHei",
    "WenQuanYi Zen Hei",
    "WenQuanYi Micro Hei",
    "Arial Unicode MS",
    # Before 3.11, matplotlib sees only the first face of Noto's collection.
    "Noto Sans CJK JP",
)

ADVICE = (
    "Install a font that has them (for Chinese, Noto Sans CJK SC: fonts-noto-cjk on Debian and "
    "Ubuntu), then delete fontlist-*.json in the folder that matplotlib.get_cachedir() names."
)


def families() -> list[str]:
    """In the order that a character is looked for."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    latin = [name for name in _LATIN if name in installed]
    chinese = [name for name in _CHINESE if name in installed]
    return [*latin[:1], BUNDLED, *chinese[:1]]


def missing(text: str, among: Iterable[str]) -> str:
    """The characters that would come out as boxes."""
    wanted = {ord(character) for character in text if character.isprintable()}
    return "".join(map(chr, sorted(wanted.difference(*map(_characters, among)))))


@cache
def _characters(family: str) -> frozenset[int]:
    path = font_manager.findfont(font_manager.FontProperties(family=[family]))
    return frozenset(font_manager.get_font(path).get_charmap())
