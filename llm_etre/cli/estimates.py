"""What a run would cost: the table of --dry-run, and the question before a large one."""

import sys
from collections.abc import Mapping
from dataclasses import asdict

from typer import confirm

from llm_etre.backends.money import Estimate, dollars
from llm_etre.cli.output import print_table


def print_estimates(estimates: Mapping[str, Estimate]) -> None:
    if len(estimates) > 1:
        estimates = {**estimates, "total": sum(estimates.values(), Estimate())}
    rows = [{"run": name, **asdict(e), "max_cost": dollars(e.cost)} for name, e in estimates.items()]
    print_table(["run", "requests", "prompt_tokens", "max_completion_tokens", "max_cost"], rows)


def ask(question: str) -> bool:
    return sys.stdin.isatty() and confirm(f"{question}. Go on?", abort=True, err=True)
