"""The training loop: it keeps the best epoch on dev, and goes on after a kill.

Under `accelerate launch`, the processes share each batch. The first alone scores dev and writes files.
"""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list
from torch import Tensor

from llm_etre._util.hashing import derive_seed
from llm_etre._util.progress import progress, say
from llm_etre.documents import Corpus
from llm_etre.encoder.adapters import use_packed_adapters
from llm_etre.encoder.checkpoint import PROGRESS, Checkpoint, Origin
from llm_etre.encoder.decoding import Decoder
from llm_etre.encoder.distillation import Distillation
from llm_etre.encoder.losses import TINY, order_losses, reading_loss
from llm_etre.encoder.recipe import AVERAGED
from llm_etre.encoder.schedule import Schedule, TrainingExample
from llm_etre.encoder.splits import TrainingData
from llm_etre.encoder.weights import load_tensors, save_network, save_tensors, starting_network
from llm_etre.errors import InputError, RunStopped
from llm_etre.metrics import score
from llm_etre.runtime.loading import loading
from llm_etre.runtime.memory import is_out_of_memory
from llm_etre.thresholds import f1_at, fit_equal_threshold, fit_threshold

SAVE_SECONDS = 240.0
WEIGHT_DECAY = 0.01


@dataclass
class _State:
    step: int = 0
    seconds: float = 0.0
    loss: float = 0.0  # summed over this epoch
    history: list[dict[str, Any]] = field(default_factory=list)

    @property
    def best(self) -> dict[str, Any]:
        # Of equal scores, the later epoch has seen more.
        return max(self.history, key=lambda epoch: (epoch["score"], epoch["epoch"]))


class Trainer:
    def __init__(
        self, checkpoint: Checkpoint, data: TrainingData, origin: Origin, device: str, dtype: str
    ) -> None:
        self._checkpoint, self._recipe, self._data = checkpoint, checkpoint.recipe, data
        # On a CPU, accelerate joins the processes only if it is told that they are on one.
        is_launched = "LOCAL_RANK" in os.environ
        self._accelerator = Accelerator(device_placement=False, cpu=is_launched and device == "cpu")
        self._rank, self._processes = self._accelerator.process_index, self._accelerator.num_processes
        if self._processes > 1 and device == "cuda":
            device = str(self._accelerator.device)
        torch.manual_seed(derive_seed(self._recipe.seed))
        self._network = network = starting_network(checkpoint, origin, getattr(torch, dtype))
        with loading(checkpoint.recipe.base):
            network.to(device)
        network.use_cpu_kernels(dtype)
        use_packed_adapters(network.encoder)
        self._trained = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        is_mixed = dtype == "bfloat16" and (not self._recipe.rank or self._recipe.encoding == "pair")
        network.autocast = torch.bfloat16 if is_mixed else None
        self._schedule = Schedule(data, network.inputs, self._recipe)
        self._dev = [network.inputs.encode(corpus.pairs).examples for corpus in data.dev]
        taught, started = [each.example for each in self._schedule.of_pairs], time.perf_counter()
        self._distillation = (
            Distillation(network, taught) if taught and origin.distils(self._recipe) else None
        )
        self._state, self._best = _State(seconds=time.perf_counter() - started), dict[str, Tensor]()
        # From a trained start, the weights' moving average does better than the last step's.
        self._average = self._copy() if self._distillation else {}

        rates = {"encoder": self._recipe.learning_rate}
        rates["head"] = rates["reader"] = self._recipe.head_learning_rate or self._recipe.learning_rate
        groups = [
            {"params": [w for name, w in self._trained.items() if name.startswith(part)], "peak": rate}
            for part, rate in rates.items()
        ]
        self._optimizer = torch.optim.AdamW(groups, weight_decay=WEIGHT_DECAY, fused=True)

    def _copy(self, device: str | None = None) -> dict[str, Tensor]:
        return {name: weight.detach().to(device, copy=True) for name, weight in self._trained.items()}

    def run(self, folder: Path) -> None:
        self._accelerator.wait_for_everyone()
        if (folder / PROGRESS).exists():
            self._resume(folder / PROGRESS)
        state, steps, recipe = self._state, self._schedule.steps, self._recipe
        saved = time.perf_counter()
        started = saved - state.seconds
        for epoch in range(len(state.history), self._schedule.epochs):
            batches = self._schedule.batches(epoch)[state.step - epoch * steps :]
            self._network.train()
            title = None if self._rank else f"epoch {epoch + 1} of {self._schedule.epochs}"
            with progress(title, len(batches)) as advance:
                for batch in batches:
                    self._step(batch)
                    advance(1)
                    state.seconds = time.perf_counter() - started
                    if not self._rank and time.perf_counter() - saved > SAVE_SECONDS:
                        self._save_progress(folder / PROGRESS)
                        saved = time.perf_counter()
            if not self._rank:
                last = self._copy() if self._average else {}
                self._network.load_state_dict(self._average, strict=False)
                self._end_epoch()
                self._network.load_state_dict(last, strict=False)
            state.history, state.loss = broadcast_object_list([state.history])[0], 0.0
            scores = [record["score"] for record in state.history]
            if epoch - scores.index(max(scores)) >= recipe.patience:
                break
        if not self._rank:
            self._finish(folder)
        self._accelerator.wait_for_everyone()

    def _step(self, batch: Sequence[TrainingExample]) -> None:
        step, total = self._state.step, self._schedule.steps * self._schedule.epochs
        # So that no generator needs saving.
        torch.manual_seed(derive_seed(self._recipe.seed, "dropout", step) + self._rank)
        warmup = max(1.0, self._recipe.warmup * total)
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak"] * min(
                (step + 1) / warmup, (total - step) / max(1.0, total - warmup), 1
            )

        try:
            loss = self._learn(batch[self._rank :: self._processes])
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise RunStopped(
                "a batch does not fit the GPU's memory; lower --batch-tokens or --batch-size"
            ) from None
        for name, average in self._average.items():
            average.lerp_(self._trained[name].detach(), min(1, 1 / (AVERAGED * total)))
        self._state.step += 1
        self._state.loss += loss.item()

    def _learn(self, own: Sequence[TrainingExample]) -> Tensor:
        """From this process's share of a batch. Returns the whole batch's loss."""
        loss = self._loss(own) if own else torch.zeros((), device=self._network.encoder.device)
        if own:
            self._accelerator.backward(loss)
        if self._processes > 1:
            loss = self._add_up(loss)
        if not loss.isfinite():
            raise RunStopped("the loss is no longer a number; lower the learning rate")
        self._accelerator.clip_grad_norm_(self._trained.values(), 1.0)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return loss

    def _loss(self, batch: Sequence[TrainingExample]) -> Tensor:
        """These examples' part of their batch's loss."""
        network, schedule = self._network, self._schedule
        states = network([each.example for each in batch])
        loss: Tensor = states[0].new_zeros(())
        for each, own in zip(batch, states, strict=True):
            output = network.relate([own], [each.example.positions], each.scheme)
            labels, weights = (torch.as_tensor(x, device=output.device) for x in (each.labels, each.weights))
            if each.scheme:
                losses = -(
                    network.head.likelihoods(output, each.scheme)[range(len(output)), labels] + TINY
                ).log()
                if self._distillation:
                    losses = losses + self._recipe.distillation * self._distillation.losses(each.example, own)
            else:
                assert network.reader and each.targets
                losses = order_losses(output, labels)
                loss = loss + reading_loss(network.reader, own, each.targets) / schedule.tokens_a_batch
            loss = loss + losses @ weights / schedule.pairs_a_batch
        return loss

    def _add_up(self, loss: Tensor) -> Tensor:
        """The gradients and the loss of all processes, in one message."""
        weights = list(self._trained.values())
        parts = [(torch.zeros_like(w) if w.grad is None else w.grad).flatten() for w in weights]
        total = self._accelerator.reduce(torch.cat([*parts, loss.detach()[None]]), "sum")
        *gradients, loss = total.split([*map(len, parts), 1])
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient.view_as(weight)
        return loss

    def _end_epoch(self) -> None:
        """All dev sets count alike: one of five documents is too noisy to choose by."""
        state, decoders = self._state, [Decoder(self._checkpoint, corpus.scheme) for corpus in self._data.dev]
        answers = list(self._answer_dev())
        thresholds, equal_thresholds, dev = {}, {}, {}
        for scheme in {decoder.scheme.fingerprint: decoder.scheme for decoder in decoders}.values():
            own = [
                i for i, decoder in enumerate(decoders) if decoder.scheme.fingerprint == scheme.fingerprint
            ]
            probabilities = {i: decoders[i].probabilities(answers[i][0]) for i in own}
            gold = [label for i in own for label in answers[i][1].labels]
            pooled = np.concatenate(list(probabilities.values()))
            thresholds[scheme.fingerprint] = threshold = fit_threshold(pooled, gold, scheme.labels)
            if self._recipe.encoding == "passage":
                equal_thresholds[scheme.fingerprint] = fit_equal_threshold(pooled, gold, scheme, threshold)
            for i in own:
                outputs, corpus = answers[i]
                plain = decoders[i].labels(outputs, probabilities[i])
                dev[corpus.name] = {
                    "plain": round(score(corpus.labels, plain).f1, 2),
                    "threshold": round(f1_at(probabilities[i], corpus.labels, scheme.labels, threshold), 2),
                }
        used = "plain" if self._recipe.encoding == "pair" else "threshold"
        record = {
            "epoch": len(state.history) + 1,
            "seconds": round(state.seconds, 1),
            "loss": round(state.loss / self._schedule.steps, 4),
            "score": round(sum(scores[used] for scores in dev.values()) / len(dev), 2),
            "dev": dev,
            "thresholds": thresholds,
            "equal_thresholds": equal_thresholds,
        }
        state.history.append(record)
        if state.best is record:
            self._best = self._copy("cpu")
        scores = ", ".join(f"{name} {scores[used]:.1f}" for name, scores in dev.items())
        say(f"epoch {record['epoch']}: loss {record['loss']:.3f}; F1 on {scores}; {state.seconds:.0f} s")

    def _answer_dev(self) -> Iterator[tuple[np.ndarray, Corpus]]:
        """The markup gives the same pairs in several schemes, and they are read once."""
        answered: dict[tuple[object, ...], tuple[list[int], np.ndarray]] = {}
        apart = {each.name for each in self._checkpoint.schemes if each.has_offsets}
        for corpus, examples in zip(self._data.dev, self._dev, strict=True):
            if not examples:
                raise InputError(f"no pair of {corpus.name} fits the model")
            if (pairs := (*corpus.pairs, *apart & {corpus.scheme.name})) not in answered:
                indices, outputs = zip(*self._network.answer(examples, corpus.scheme), strict=True)
                answered[pairs] = [index for part in indices for index in part], np.concatenate(outputs)
            yield answered[pairs][1], corpus.subset(answered[pairs][0])

    def _finish(self, folder: Path) -> Checkpoint:
        self._network.load_state_dict(self._best, strict=False)
        save_network(self._network, self._checkpoint, folder)
        best = self._state.best
        schemes = [
            trained.model_copy(
                update={
                    key: fitted[trained.build().fingerprint]
                    for key in ("threshold", "equal_threshold")
                    if trained.build().fingerprint in (fitted := best.get(f"{key}s", {}))
                }
            )
            for trained in self._checkpoint.schemes
        ]
        history = [
            {key: v for key, v in epoch.items() if "thresholds" not in key} for epoch in self._state.history
        ]
        finished = {"is_finished": True, "epoch": best["epoch"], "history": history, "schemes": schemes}
        checkpoint = self._checkpoint.model_copy(update=finished)
        checkpoint.save(folder)
        (folder / PROGRESS).unlink(missing_ok=True)
        return checkpoint

    def _save_progress(self, path: Path) -> None:
        tensors: dict[str, Tensor] = {f"best/{name}": weight for name, weight in self._best.items()}
        tensors |= {f"average/{name}": weight for name, weight in self._average.items()}
        for name, weight in self._trained.items():
            tensors |= {
                f"{kind}/{name}": t for kind, t in {"now": weight, **self._optimizer.state[weight]}.items()
            }
        save_tensors(path, tensors, asdict(self._state))

    def _resume(self, path: Path) -> None:
        tensors, state = load_tensors(path)
        self._state = _State(**state)
        for key, tensor in tensors.items():
            kind, _, name = key.partition("/")
            if (weight := self._trained.get(name)) is None:  # the tagging head of format 1
                continue
            if kind == "best":
                self._best[name] = tensor.clone()
            elif kind == "average":
                self._average[name].copy_(tensor)
            elif kind == "now":
                weight.detach().copy_(tensor)
            else:
                self._optimizer.state[weight][kind] = tensor.to(weight.device, copy=True)
        if not self._rank:
            say(f"resuming at step {self._state.step}")
