"""The one exception that users are meant to see, and the words in which it names their options."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class InputError(ValueError):
    """Bad input or usage. The command line prints the message once and exits with status 2."""


class Wording:
    """The parts of a refusal that depend on who called. These are the command line's.

    A front with other parameters overrides them, and makes its calls within `worded`. A message is thus
    made in its final words, and can be prefixed or sent to other ranks as plain text.
    """

    def option(self, name: str, value: object = None) -> str:
        """An option, or with a `value` how to set it."""
        word = "-k" if name == "k" else "--" + name.replace("_", "-")
        return word if value is None or value is True else f"{word} {value}"

    def negative_entries(self, found: str) -> str:
        """The refusal of data that has `found`, such as "2 negative entries"."""
        cure = "choose --negatives abs, clip or shift-nonzeros"
        return f"the matrix has {found}. NMF needs non-negative data: {cure}."


_wording = ContextVar("wording", default=Wording())  # noqa: B039 - it has no state


def wording() -> Wording:
    """That of the caller."""
    return _wording.get()


def flag(name: str, value: object = None) -> str:
    """An option in the caller's words: `--max-iter`, or with a value `--missing nan`, by default."""
    return wording().option(name, value)


@contextmanager
def worded(words: Wording) -> Iterator[None]:
    """Refusals from within the block, in this thread, use these `words`."""
    token = _wording.set(words)
    try:
        yield
    finally:
        _wording.reset(token)
