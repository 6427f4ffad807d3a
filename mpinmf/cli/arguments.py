"""The arguments that commands share, most of them derived from `Options`."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Collection
from dataclasses import MISSING, Field, fields
from typing import Any

from mpinmf.options import Options, flag

OPTIONS = {option.name: option for option in fields(Options)}


def add_input(parser: ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help="a matrix file, or a generator such as mesh:200x200")


def add_options(parser: ArgumentParser, names: Collection[str], *, with_defaults: bool = True) -> None:
    """Options that are not given stay out of the namespace, so that the API's defaults apply."""
    groups: dict[str, Any] = {}
    for option in (OPTIONS[name] for name in OPTIONS if name in names):
        title = option.metadata["group"]
        if title not in groups:
            groups[title] = parser.add_argument_group(title)
        default = default_of(option) if with_defaults else ""
        text = meaning_of(option) + (f" (default: {default})" if default else "")
        groups[title].add_argument(
            flag_of(option),
            dest=option.name,
            default=SUPPRESS,
            required=option.default is MISSING,
            help=text.replace("%", "%%"),
            **_reading(option),
        )


def given_options(arguments: Namespace) -> dict[str, Any]:
    """Keywords for the API."""
    return {name: value for name, value in vars(arguments).items() if name in OPTIONS}


def flag_of(option: Field[Any]) -> str:
    """A switch that is on by default is named for turning it off."""
    return flag(f"no_{option.name}" if option.default is True else option.name)


def meaning_of(option: Field[Any]) -> str:
    return ("without " if option.default is True else "") + option.metadata["about"]


def default_of(option: Field[Any]) -> str:
    """Empty where there is none to state."""
    if option.default in (None, MISSING) or option.metadata["kind"] is bool:
        return ""
    return f"{option.default:g}" if option.metadata["kind"] is float else str(option.default)


def value_of(option: Field[Any]) -> str:
    """What follows the flag, as help shows it."""
    kind, word = option.metadata["kind"], option.metadata.get("word")
    if isinstance(kind, tuple):
        return f"{{{','.join(kind)}}}"
    name = option.metadata.get("metavar") or {int: "N", float: "X", bool: ""}[kind]
    return "K" if option.name == "k" else f"{{{word},{name}}}" if word else name


def _reading(option: Field[Any]) -> dict[str, Any]:
    kind = option.metadata["kind"]
    if kind is bool and option.default is None:
        return {"action": BooleanOptionalAction}
    if kind is bool:
        return {"action": "store_false" if option.default else "store_true"}

    def convert(text: str) -> Any:
        """What is not a number goes on as text, for `Options` to take or to refuse in its own words."""
        try:
            return kind(text) if kind in (int, float) else text
        except ValueError:
            return text

    return {"type": convert, "metavar": value_of(option)}
