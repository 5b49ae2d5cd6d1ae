"""llm-etre run"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from llm_etre.cli import options
from llm_etre.cli.output import print_table, print_titled

if TYPE_CHECKING:
    from llm_etre.experiments.runner import Run


def run(
    experiment: Annotated[Path, Argument(metavar="EXPERIMENT.toml")],
    output: options.OutputFolder = None,
    limit: options.Limit = None,
    only: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Run only these cells.")] = None,
    dry_run: options.DryRun = False,
    write_prompts: Annotated[
        Path | None, Option(metavar="FILE.jsonl", help="A dry run that also writes every prompt.")
    ] = None,
    no_store: options.NoStore = False,
    max_cost: options.MaxCost = None,
    yes: options.Yes = False,
    batch: options.Batch = False,
    allow_leak: options.AllowLeak = False,
    allow_host: Annotated[
        list[str] | None, Option(metavar="HOST", help="Let the file send text there.")
    ] = None,
    allow_code: options.AllowCode = False,
    overwrite: options.Overwrite = False,
    workers: options.Workers = None,
    ray_address: options.RayAddress = None,
) -> None:
    """Run an experiment's grid, and write summary.csv. Run it again to resume."""
    from llm_etre._util.progress import say
    from llm_etre.cli.estimates import ask, print_estimates
    from llm_etre.experiments import prompt_file
    from llm_etre.experiments.runner import Runner

    runner = Runner(
        experiment,
        output,
        limit=limit,
        only=only or (),
        store=not no_store,
        max_cost=max_cost,
        confirm=yes or ask,
        allow_hosts=allow_host or (),
        batch=batch,
        allow_leak=allow_leak,
        allow_code=allow_code,
        overwrite=overwrite,
        workers=workers,
        ray_address=ray_address,
    )
    if write_prompts:
        prompt_file.write_prompts(write_prompts, runner.prompts(), overwrite)
        say(f"wrote {write_prompts}")
    if dry_run or write_prompts:
        print_estimates(runner.estimate())
        return
    result = runner.run()
    say(f"wrote {runner.folder.summary}")
    _print_summary(result, runner.experiment.factors)
    _print_effects(result)
    if not result.complete:
        raise Exit(1)


def _print_summary(result: "Run", factors: list[str]) -> None:
    from llm_etre.experiments.summary import METRICS

    lost = [key for key in ("truncated", "refused", "filtered") if any(row.get(key) for row in result.rows)]
    columns = dict.fromkeys(["model", "strategy", *factors, "pairs", *METRICS, *lost, "state"])
    print_table(list(columns), result.rows)


def _print_effects(result: "Run") -> None:
    scored = {str(row["cell"]) for row in result.rows if "cell" in row and "f1" in row}
    if len(scored) > 1:
        from llm_etre.evaluation.effects import effects
        from llm_etre.evaluation.runs import read_comparisons

        # The runner has already refused a leak, unless it was allowed.
        for comparison in read_comparisons(result.folder, allow_leak=True, names=scored):
            if (table := effects(comparison).main).rows:
                print()
                print_titled(table)
