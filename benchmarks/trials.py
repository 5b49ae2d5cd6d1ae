"""Ways to speed up the encoder that are kept only if they are faster and cost under 0.3 of dev F1.

    python benchmarks/trials.py CHECKPOINT

Times are for both dev sets, after a warm-up call on one of them.
"""

import sys

import torch
from common import timed

from llm_etre import EncoderPredictor, evaluate, load_corpus
from llm_etre.encoder.weights import load_network

CORPORA = [load_corpus(f"{name}:dev") for name in ("tbdense", "matres")]


def int8(predictor):
    network = load_network(predictor.checkpoint, predictor.folder, "cpu", torch.float32)
    by_channel = {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
    torch.ao.quantization.quantize_dynamic(network.encoder, by_channel, inplace=True)
    return network


def compiled(predictor):
    """From plain layers: the compiler does not take packed weights."""
    network = load_network(predictor.checkpoint, predictor.folder, "cpu", torch.bfloat16)
    network.use_cpu_kernels("bfloat16")
    for layer in network.encoder.encoder.layer:
        layer.compile(dynamic=True)
    return network


def unpadded(predictor):
    """Only sequences of one length share a pass."""
    from llm_etre.encoder import network

    network.PASS_COST["cpu"] = 0
    return predictor.network


for name, change in {
    "as it is": lambda p: p.network,
    "int8": int8,
    "torch.compile": compiled,
    "unpadded": unpadded,
}.items():
    predictors = [EncoderPredictor(sys.argv[1], scheme=corpus.scheme, progress=False) for corpus in CORPORA]
    predictors[0].network = predictors[1].network = change(predictors[0])
    _, warm_up = timed(lambda first=predictors[0]: first.predict(CORPORA[0].pairs))
    runs = [
        timed(lambda p=p, c=c: evaluate(p.predict(c.pairs), c).f1)
        for p, c in zip(predictors, CORPORA, strict=True)
    ]
    scores = " and ".join(f"{f1:.2f}" for f1, _ in runs)
    print(
        f"{name}: {sum(seconds for _, seconds in runs):.2f} s, F1 {scores}; first call {warm_up:.1f} s",
        flush=True,
    )
