"""Rewrite the table of `fit`'s options in docs/command-line.md: scripts/run python scripts/option_table.py"""

from pathlib import Path

from mpinmf.cli.arguments import OPTIONS, default_of, flag_of, meaning_of, value_of

PAGE = Path(__file__).parents[1] / "docs" / "command-line.md"
_START, _END = "<!-- Written by scripts/option_table.py. -->\n", "<!-- End of the written part. -->\n"


def current_page() -> str:
    """The page with its table made afresh from `Options`."""
    rows = [("group", "option", "value", "default", "meaning"), ("---",) * 5]
    for option in OPTIONS.values():
        values = ", ".join(_code(value) for value in value_of(option).strip("{}").split(","))
        meaning = meaning_of(option).replace("|", "\\|")
        rows.append(
            (option.metadata["group"], _code(flag_of(option)), values, _code(default_of(option)), meaning)
        )
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    before, rest = PAGE.read_text().split(_START)
    return f"{before}{_START}\n{table}\n{_END}{rest.split(_END)[1]}"


def _code(text: str) -> str:
    return text and f"`{text}`"


if __name__ == "__main__":
    PAGE.write_text(current_page())
