"""The table that --dry-run prints."""

from collections.abc import Mapping
from dataclasses import asdict

from llm_etre.backends.estimates import Estimate
from llm_etre.cli.output import print_table


def print_estimates(estimates: Mapping[str, Estimate]) -> None:
    if len(estimates) > 1:
        estimates = {**estimates, "total": sum(estimates.values(), Estimate())}
    rows = [{"run": name, **asdict(estimate)} for name, estimate in estimates.items()]
    print_table(list(rows[0]), rows)
