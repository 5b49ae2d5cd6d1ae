"""llm-etre train"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from llm_etre.cli import options
from llm_etre.cli.output import print_table


def train(
    corpora: Annotated[
        list[str], Argument(metavar="CORPUS...", help="Benchmarks, labelled tables, markup or corrections.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The checkpoint's folder.")],
    base: Annotated[
        str | None, Option(metavar="MODEL", help="A bare model or a checkpoint. Default: encoder:general.")
    ] = None,
    head: Annotated[str | None, Option(help="unified (default), classifier or soft-logic.")] = None,
    encoding: Annotated[
        str | None, Option(help="passage (the default), window or pair (the paper's).")
    ] = None,
    dev: Annotated[list[str] | None, Option(metavar="INPUT", help="Default: each corpus's own.")] = None,
    scheme: options.Scheme = None,
    rank: Annotated[int | None, Option(help="Of the LoRA adapter; 0 trains the model's own weights.")] = None,
    passage_tokens: Annotated[int | None, Option(help="The most tokens in a passage.")] = None,
    epochs: int | None = None,
    patience: Annotated[int | None, Option(help="Stop after so many epochs with no gain on dev.")] = None,
    batch_size: Annotated[int | None, Option(help="Sequences in a step.")] = None,
    batch_tokens: Annotated[int | None, Option(help="Tokens in a step, without --batch-size.")] = None,
    learning_rate: float | None = None,
    head_learning_rate: float | None = None,
    frozen: Annotated[float | None, Option(help="The share of layers that is not trained.")] = None,
    context: Annotated[int | None, Option(metavar="N", help="Sentences on each side.")] = None,
    tau: Annotated[float | None, Option(help="The temperature of the paper's unified head.")] = None,
    distillation: Annotated[
        float | None, Option(help="How firmly the base's own answers are kept; 0 lets them go.")
    ] = None,
    fraction: Annotated[float | None, Option(help="Train on this share of the pairs.")] = None,
    seed: int | None = None,
    device: Annotated[str, Option(help="auto, cuda, cuda:N, mps or cpu.")] = "auto",
    dtype: Annotated[str, Option(help="auto, float32 or bfloat16 (mixed).")] = "auto",
    overwrite: Annotated[bool, Option("--overwrite", help="Replace another checkpoint in DIR.")] = False,
) -> None:
    """Fine-tune an encoder. Run it again to resume."""
    from llm_etre._util.progress import say
    from llm_etre._util.settings import given
    from llm_etre.experiments.training import is_first_process, train_encoder

    recipe = given(base=base, head=head, encoding=encoding, epochs=epochs, patience=patience, seed=seed)
    recipe |= given(batch_size=batch_size, learning_rate=learning_rate, head_learning_rate=head_learning_rate)
    recipe |= given(frozen=frozen, context=context, tau=tau, distillation=distillation, fraction=fraction)
    recipe |= given(rank=rank, passage_tokens=passage_tokens, batch_tokens=batch_tokens)
    checkpoint = train_encoder(
        corpora,
        output,
        dev=dev or (),
        scheme=scheme,
        overwrite=overwrite,
        device=device,
        dtype=dtype,
        **recipe,
    ).checkpoint
    dev_scores = checkpoint.history[checkpoint.epoch - 1]["dev"]
    rows = [
        {"dev": name, "f1": f1["plain"], "f1_with_threshold": f1["threshold"]}
        for name, f1 in dev_scores.items()
    ]
    if is_first_process():
        print_table(list(rows[0]), rows)
        say(f"kept epoch {checkpoint.epoch}; use it with -m encoder:{output}")
