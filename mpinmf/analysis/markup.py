"""The parts of a page. They are built as a tree, so no text is ever taken for markup."""

import base64
import io
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, tostring

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Nothing can be fetched or run, whatever the page holds.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light; --ink: #1b2430; --faint: #5b6573; --line: #dde2e9; --blue: #2563a8 }
* { box-sizing: border-box }
body { margin: 0 auto; max-width: 1140px; padding: 28px 20px 60px; color: var(--ink); background: #fff;
  font: 15px/1.45 system-ui, -apple-system, "Segoe UI", "Liberation Sans", sans-serif }
h1 { margin: 0; font-size: 26px; overflow-wrap: anywhere }
h2 { margin: 36px 0 8px; padding-bottom: 4px; font-size: 19px; border-bottom: 1px solid var(--line) }
h3 { margin: 0 0 6px; font-size: 14px; display: flex; justify-content: space-between }
p { margin: 4px 0 10px }
p, small, figcaption, dt, th { color: var(--faint); font-weight: normal }
nav a { margin-right: 18px; color: var(--blue); text-decoration: none }
.tiles, .cards, .figures { display: grid; gap: 12px; margin: 14px 0 }
.tiles { grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)) }
.tiles div { padding: 10px 14px; border-radius: 8px; background: #f1f5fa }
.tiles b { display: block; font-size: 21px }
.note { padding: 6px 12px; border-left: 3px solid #d9730d; background: #fdf4ea; color: var(--ink) }
.cards { grid-template-columns: repeat(auto-fill, minmax(220px, 1fr)) }
article { min-width: 0; padding: 10px 12px; border: 1px solid var(--line); border-radius: 8px;
  break-inside: avoid }
article p { margin: 8px 0 0; font-size: 12px; overflow-wrap: anywhere }
ol { margin: 0; padding: 0; list-style: none; font-size: 13px }
li { display: flex; justify-content: space-between; gap: 8px; margin-top: 2px; padding: 0 5px;
  --bar: #d3e3f6; background: linear-gradient(90deg, var(--bar) var(--w), transparent var(--w));
  print-color-adjust: exact }
li.negative { --bar: #f7d3c8 }
li span { overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
.figures { grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr)) }
figure { margin: 10px 0; break-inside: avoid }
figcaption { font-size: 13px }
img { max-width: 100% }
summary { margin: 8px 0; color: var(--blue); cursor: pointer }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 2px 20px; margin: 10px 0; font-size: 14px }
dd { margin: 0; overflow-wrap: anywhere }
table { width: 100%; border-collapse: collapse; font-size: 13px }
th, td { padding: 3px 14px 3px 0; border-bottom: 1px solid var(--line); text-align: left;
  vertical-align: top }
td + td + td { overflow-wrap: anywhere }
"""


def tag(name: str, /, *children: Element | str, **attributes: str) -> Element:
    """An element; `name.style` gives it a class."""
    name, _, style = name.partition(".")
    element = Element(name, attributes | ({"class": style} if style else {}))
    for child in children:
        if not isinstance(child, str):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + child
        else:
            element.text = (element.text or "") + child
    return element


def definitions(pairs: Iterable[tuple[str, str]]) -> Element:
    return tag("dl", *(part for term, text in pairs for part in (tag("dt", term), tag("dd", text))))


def picture(figure: "Figure", caption: str) -> Element:
    """The figure as an SVG image within the page. Its text is set by the browser, which has more fonts."""
    from matplotlib import rc_context

    stream = io.BytesIO()
    # A fixed salt and no date make the same result give the same page.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "mpinmf"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(stream, format="svg", dpi=150, metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()
    return tag("figure", tag("img", src=source, alt=caption), tag("figcaption", caption))


def document(title: str, *body: Element) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", **{"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", _STYLE),
    )
    page = tag("html", head, tag("body", *body), lang="en")
    return f"<!DOCTYPE html>\n{tostring(page, encoding='unicode', method='html')}\n"
