"""`help` on a result, an estimator or a function of analysis/ names its parameters, and its example runs."""

import doctest
import inspect

import pytest

import mpinmf

NAMES = [
    name for name, home in mpinmf._HOME_OF.items() if home.startswith(("analysis", "estimators", "result"))
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", NAMES)
def test_the_docstring_is_enough_to_start(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public = getattr(mpinmf, name)
    text = inspect.getdoc(public)
    if name != "Result":
        assert [each for each in inspect.signature(public).parameters if each not in text] == []
    outcome = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, name, None, 0))
    assert outcome.attempted
    assert not outcome.failed
