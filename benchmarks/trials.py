"""Ways to predict faster, which would be kept only if they are, and move dev F1 by under 0.3.

    python benchmarks/trials.py CHECKPOINT

An encoder's times are for both dev sets, after a warm-up call on one of them. The default prompt is tried
in int8 alone, on TB-Dense.
"""

import sys
from unittest.mock import patch

from common import timed
from int8 import quantise

from llm_etre import EncoderPredictor, PromptPredictor, evaluate, load_corpus
from llm_etre.encoder.network import PASS_COST
from llm_etre.runtime.kernels import fuse

CORPORA = [load_corpus(f"{name}:dev") for name in ("tbdense", "matres")]


def int8(network):
    quantise(network.get_encoder() if network.config.is_encoder_decoder else network)
    fuse(network)


def compiled(encoder):
    """From plain layers: the compiler does not take packed weights."""
    for layer in encoder.encoder.layer:
        layer.compile(dynamic=True)


def report(name, predictors, corpora):
    _, warm_up = timed(lambda: predictors[0].predict(corpora[0].pairs[: 100 if len(corpora) == 1 else None]))
    runs = [
        timed(lambda p=p, c=c: evaluate(p.predict(c.pairs), c).f1)
        for p, c in zip(predictors, corpora, strict=True)
    ]
    scores, seconds = " and ".join(f"{f1:.2f}" for f1, _ in runs), sum(seconds for _, seconds in runs)
    print(f"{name}: {seconds:.2f} s, F1 {scores}; first call {warm_up:.1f} s", flush=True)


# Without padding, only sequences of one length share a pass.
for name, change, cost in (
    ("as it is", fuse, {}),
    ("int8", int8, {}),
    ("torch.compile", compiled, {}),
    ("unpadded", fuse, {"cpu": 0}),
):
    with patch("llm_etre.runtime.kernels.fuse", change), patch.dict(PASS_COST, cost):
        predictors = [EncoderPredictor(sys.argv[1], scheme=c.scheme, progress=False) for c in CORPORA]
        predictors[1].network = predictors[0].network
        report(name, predictors, CORPORA)

for name, change in (("the default prompt", fuse), ("in int8", int8)):
    with patch("llm_etre.backends.local.model.fuse", change):
        report(name, [PromptPredictor(store=False, progress=False)], CORPORA[:1])
