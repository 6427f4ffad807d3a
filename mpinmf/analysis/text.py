"""Names come from users' files and may hold anything. These keep them text wherever they are shown."""

import re

from mpinmf.io.spreadsheet import escaped

# Controls, lone surrogates and non-characters, which XML or UTF-8 cannot hold; and marks that would
# reverse the text around the name.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2066-\u2069]")


def shown(name: object, longest: int) -> str:
    """One printable line of at most `longest` characters."""
    text = _UNPRINTABLE.sub("\ufffd", str(name))
    return text if len(text) <= longest else text[: longest - 1] + "…"


def encodable(name: object) -> str:
    """Without the lone surrogates and zero bytes that other programs' files cannot hold."""
    return str(name).encode(errors="replace").decode().replace("\0", "?")


def spreadsheet_cell(name: object) -> str:
    """With an apostrophe before what a spreadsheet would take for a formula."""
    return escaped(encodable(name))
