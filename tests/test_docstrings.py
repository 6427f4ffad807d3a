"""`help()` is enough to start: public names have parameters and an example, and the examples run."""

import doctest
from dataclasses import fields

import pytest

import mpinmf
from mpinmf.options import Options

NAMES = [name for name in dir(mpinmf) if name not in ("__version__", "InputError", "Progress")]


@pytest.mark.parametrize("name", NAMES)
def test_a_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = getattr(mpinmf, name).__doc__
    assert "Parameters\n" in text or "Attributes\n" in text
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    outcome = doctest.DocTestRunner().run(example)
    assert (outcome.failed, outcome.attempted > 0) == (0, True)


def test_factorize_lists_every_option():
    assert [
        option.name for option in fields(Options)[1:] if f" {option.name}=" not in mpinmf.factorize.__doc__
    ] == []
