"""Which models, losses, solvers and methods go together."""

from mpinmf.errors import InputError

SOLVERS = ("hals", "mu", "als", "anls", "newton", "pg", "active-set", "admm", "nenmf")

# Model, loss and whether entries are left out or weighted: the solvers, default first.
OFFERS = {
    ("nmf", "frobenius", False): SOLVERS,
    ("nmf", "frobenius", True): ("hals", "mu"),
    ("nmf", "kl", False): ("newton", "mu"),
    ("nmf", "kl", True): ("newton", "mu"),
    ("semi", "frobenius", False): ("hals", "anls"),
    ("convex", "frobenius", False): ("hals", "anls"),
    ("orthogonal", "frobenius", False): ("hals",),
    ("tri", "frobenius", False): ("hals",),
    ("symmetric", "frobenius", False): ("hals", "anls"),
    ("kernel", "frobenius", False): ("hals", "anls"),
}
MODELS = tuple(dict.fromkeys(model for model, _, _ in OFFERS))
_PLAIN = ("nmf", "frobenius", False)


def offered_solver(model: str, loss: str, weighted: bool, solver: str | None, method: str) -> str:
    """The solver, or the combination's default for None. Raises InputError, which lists what is offered."""
    asked = (model, loss, weighted)
    solvers = OFFERS.get(asked, ())
    if solvers and solver in (None, *solvers) and (method != "multifrontal" or asked == _PLAIN):
        return solver or solvers[0]
    words = (
        _flags(*asked)
        + (f" --solver {solver}" if solver else "")
        + f" --method {method}" * (method != "auto")
    )
    lines = (f"  {_flags(*offer)}: {', '.join(names)}" for offer, names in OFFERS.items())
    raise InputError(
        f"{words} is not offered. These are, with their solvers, "
        "and only the first has --method multifrontal:\n" + "\n".join(lines)
    )


def _flags(model: str, loss: str, weighted: bool) -> str:
    return f"--model {model} --loss {loss}" + " with --missing or --weights" * weighted
