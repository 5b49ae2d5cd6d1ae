"""llm-etre run"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from llm_etre.cli import options
from llm_etre.cli.output import print_table


def run(
    experiment: Annotated[Path, Argument(metavar="EXPERIMENT.toml")],
    output: options.OutputFolder = None,
    limit: options.Limit = None,
    only: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Run only these cells.")] = None,
    dry_run: options.DryRun = False,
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
    from llm_etre.experiments.runner import Runner
    from llm_etre.experiments.summary import METRICS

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
    if dry_run:
        print_estimates(runner.estimate())
        return
    result = runner.run()
    grid = ["method" if key == "decoding" else key for key in runner.experiment.file.grid]
    varied = [key for key in dict.fromkeys(grid) if key not in ("model", "strategy")]
    varied += ["variant"] * bool(runner.experiment.file.variants)
    print_table(["model", "strategy", *varied, "pairs", *METRICS, "state"], result.rows)
    say(f"wrote {runner.folder.summary}")
    if not result.complete:
        raise Exit(1)
