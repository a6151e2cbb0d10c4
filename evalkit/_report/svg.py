"""A canvas as SVG inside the page, where it follows the theme and its seeds can be chosen."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from matplotlib.text import Text

from evalkit._report import canvas as palette
from evalkit._report.canvas import Canvas

_HREF = "{http://www.w3.org/1999/xlink}href"

#: The style sheet has a light and a dark value for each.
_VARIABLES = {
    palette.INK: "ink",
    palette.MUTED: "muted",
    palette.FAINT: "faint",
    palette.GRID: "rule",
    palette.PAPER: "paper",
    **{colour: f"arm-{index}" for index, colour in enumerate(palette.COLOURS)},
}


def inline(canvas: Canvas, label: str, prefix: str, styles: dict[str, str]) -> str:
    """The markup. Ids start with `prefix`; `styles` gains a class name for each style used."""
    for collection, seeds in canvas.seeds.items():
        # The one way to mark the members of a collection in matplotlib's SVG.
        collection.set_urls([str(seed) for seed in seeds])
    blocks = [t for t in canvas.findobj(Text) if "\n" in t.get_text() and t.get_visible()]
    for index, text in enumerate(blocks):
        text.set_gid(f"block-{index}")
    root = ElementTree.fromstring(canvas.page_svg())
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    for index, text in enumerate(blocks):
        for group in root.iterfind(f".//g[@id='block-{index}']"):
            _anchor(group, text, canvas)
    _prune(root)
    ids = {
        element.attrib["id"]: f"{prefix}-{n}" for n, element in enumerate(root.findall(".//*[@id]"))
    }
    for element in root.iter():
        _restyle(element, ids, styles, canvas.language)
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": label}
    return ElementTree.tostring(root, encoding="unicode")


def _anchor(group: Element, text: Text, canvas: Canvas) -> None:
    """matplotlib places each of several lines by its own font's widths, and the reader's differ."""
    side = {"center": "middle", "right": "end"}.get(text.get_horizontalalignment())
    if side is None:
        return
    x = text.get_transform().transform(text.get_unitless_position())[0] * 72 / canvas.dpi
    for line in group.iter("text"):
        line.set("transform", re.sub(r"translate\(\S+", f"translate({x}", line.attrib["transform"]))
        line.set("text-anchor", side)


def _prune(parent: Element) -> None:
    """Drop what does nothing, and turn the links that mark seeds into attributes."""
    kept: list[Element] = []
    for child in parent:
        _prune(child)
        child.tail = None
        if len(child) or child.tag not in ("text", "tspan"):  # A formula is a tspan for each sign.
            child.text = None
        if child.tag == "a":
            for mark in child.iter():
                if mark.tag in ("path", "use"):
                    mark.set("data-seed", child.attrib[_HREF])
            kept += child
        elif child.tag == "g" and set(child.attrib) <= {"id"}:
            kept += child
        elif child.tag not in ("metadata", "style"):
            kept.append(child)
    parent[:] = kept


def _restyle(element: Element, ids: dict[str, str], styles: dict[str, str], language: str) -> None:
    attributes = element.attrib
    if "id" in attributes:
        attributes["id"] = ids[attributes["id"]]
    if _HREF in attributes:
        attributes["href"] = "#" + ids[attributes.pop(_HREF)[1:]]
    if "clip-path" in attributes:
        attributes["clip-path"] = f"url(#{ids[attributes['clip-path'][5:-1]]})"
    if attributes.get("transform", "").startswith("rotate(-0 "):
        del attributes["transform"]
    for key in attributes.keys() & {"d", "x", "y", "width", "height", "transform"}:
        attributes[key] = " ".join(re.sub(r"(\.\d\d)\d+", r"\1", attributes[key]).split())
    if style := attributes.pop("style", None):
        style = re.sub(r"font-family:[^;]*;?|'DejaVu Sans'", "", style)
        style = re.sub(r"font: ([^;]*?)([\d.]+px)", r"font: \1\2 var(--sans)", style)
        for colour, name in _VARIABLES.items():
            style = style.replace(colour, f"var(--{name})")
        attributes["class"] = styles.setdefault(style, f"{language}{len(styles)}")
