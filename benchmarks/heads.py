"""The heads' F1 and their differences with intervals, from the finished runs of results/heads*.

python benchmarks/heads.py

It ends with each kind of head's least loss before it has learnt to read: that of one answer for all pairs.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from llm_etre import load_corpus
from llm_etre.evaluation.contrasts import Design
from llm_etre.evaluation.runs import read_comparisons

RESULTS = Path(__file__).parents[1] / "results"
HEADS = ("classifier", "soft-logic", "unified")


def compare(comparison, name, runs):
    design = Design(
        [{"head": run.levels["head"][1]} for run in runs],
        np.stack([comparison.by_document(run) for run in runs]),
    )
    cells = [f"{comparison.name.partition(':')[0]}, {name}"]
    for head in HEADS:
        scores = [run.scores.f1 for run in runs if run.levels["head"][1] == head]
        cells.append(f"{np.mean(scores):.1f} ± {np.std(scores, ddof=1):.1f}")
    for head in HEADS[1:]:
        effect = design.effect("head", head, HEADS[0])
        cells.append(f"{effect.difference:+.1f} ({effect.low:.1f} to {effect.high:.1f})")
    print("|", " | ".join(cells), "|")


def constant_answers():
    corpus = load_corpus("tbdense:train")
    scheme, logits = corpus.scheme, torch.zeros(4, 2, requires_grad=True)
    labels = [*corpus.labels, *(scheme.mirrors[label] for label in corpus.labels)]  # each pair both ways
    shares = torch.tensor([labels.count(label) / len(labels) for label in scheme.labels])
    first, optimizer = scheme.rules.soft(logits.sigmoid()), torch.optim.Adam([logits], 0.1)
    for _ in range(300):
        optimizer.zero_grad()
        (-shares @ (best := scheme.rules.soft(logits.sigmoid())).log()).backward()
        optimizer.step()
    for name, values in (("a classifier's best", shares), ("soft logic's first", first), ("its best", best)):
        print(f"{name}: loss {-shares @ values.log():.2f};", *map("{} {:.3f}".format, scheme.labels, values))


print("| |", " | ".join([*HEADS, *(f"{head} less {HEADS[0]}" for head in HEADS[1:])]), "|")
for folder in ("heads", "heads-matres"):
    [comparison] = read_comparisons(RESULTS / folder, None, False)
    shares = defaultdict(list)
    for run in (run for run in comparison.runs if "head" in run.levels):  # not the baseline
        shares[float(run.levels.get("fraction", (0, 1))[1])].append(run)
    for share, runs in sorted(shares.items()):
        compare(comparison, f"{share:.0%}", runs)
constant_answers()
