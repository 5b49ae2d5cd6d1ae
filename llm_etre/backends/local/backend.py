"""The local backend. It loads its model only when a reply is missing from the store."""

import re
import threading
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from llm_etre.backends.local.prompter import TEMPLATE_DATE
from llm_etre.backends.protocol import Finished, Reply, Request, sample_groups
from llm_etre.backends.settings import ModelSettings
from llm_etre.predictions import Status
from llm_etre.runtime.hardware import choose_device, choose_dtype
from llm_etre.runtime.source import resolve

if TYPE_CHECKING:
    from llm_etre.backends.local.batching import Job
    from llm_etre.backends.local.model import LanguageModel

# What a chat template writes when the model reasons before it answers.
THINKING = ("<think>", "enable_thinking", "<|channel|>", "[THINK]")
# Configs whose replies depended on the rest of their batch in version 1 of the batching.
MENDED = re.compile(r'type"\s*:\s*"(longrope|su|mamba2?|falcon_mamba|recurrent_gemma)"')
BRIEF_REPLY = 16  # tokens


class LocalBackend:
    can_score = True
    pricing = None

    def __init__(self, settings: ModelSettings, base: Path = Path()) -> None:
        self.settings = settings
        self.source = resolve(settings.name, settings.revision, base)
        self.dtype: str = settings.dtype
        if self.dtype == "auto":
            self.dtype = self.source.dtype or choose_dtype(settings.device)
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, object]:
        """A copy loads a model of its own."""
        return {name: value for name, value in vars(self).items() if name not in ("_lock", "model")}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    @cached_property
    def identity(self) -> Mapping[str, object]:
        # The revision covers the tokenizer and its chat template, but not the date that a template asks for.
        known: dict[str, object] = {
            "model": f"hf:{self.source.name}",
            "revision": self.source.revision,
            "dtype": self.dtype,
        }
        if "strftime_now" in self.source.chat_template():
            known["template_date"] = TEMPLATE_DATE.date().isoformat()
        if MENDED.search(self.source.config_text()):
            known["batching"] = 2
        return known

    @cached_property
    def thinks(self) -> bool:
        if self.settings.reasoning is not None:
            return self.settings.reasoning
        template = self.source.chat_template()
        return any(sign in template for sign in THINKING)

    @cached_property
    def model(self) -> "LanguageModel":
        device = choose_device(self.settings.device)
        from llm_etre.backends.local.model import LanguageModel

        return LanguageModel(self.source, device, self.dtype, self.settings.batch_tokens)

    def submit(self, requests: Sequence[Request]) -> Generator[Finished, None, None]:
        yield from ()  # nothing here waits in a queue

    def release(self) -> None:
        if vars(self).pop("model", None):
            from llm_etre.runtime.memory import free_memory

            free_memory()

    def complete(self, requests: Sequence[Request]) -> Generator[Finished, None, None]:
        with self._lock:
            model = self.model
        from llm_etre.backends.local.batching import Job, generation_batches, scoring_batches
        from llm_etre.backends.local.generation import generate
        from llm_etre.backends.local.scoring import score
        from llm_etre.runtime.memory import Halving

        groups = sample_groups(requests)
        with self._lock:
            prompts = model.prompter.encode([requests[group[0]].messages for group in groups])
            jobs = [
                Job(prompt, model.prompter.encode_choices(requests[group[0]].choices), group, requests)
                for prompt, group in zip(prompts, groups, strict=True)
            ]

        if too_long := [job for job in jobs if job.length(model) > model.limit]:
            problem = f"the prompt needs {{}} tokens, and the model takes {model.limit}"
            yield [
                (index, Reply(Status.TOO_LONG, problem=problem.format(job.length(model))))
                for job in too_long
                for index in job.indices
            ]
        jobs = [job for job in jobs if job.length(model) <= model.limit]

        for answer, batches in (
            (score, scoring_batches(model, [job for job in jobs if job.choices])),
            (generate, generation_batches(model, [job for job in jobs if not job.choices])),
        ):
            halving = Halving()
            for batch in batches:
                yield from (finished for _, finished in halving.run(partial(self._timed, answer), batch))

    def _timed(
        self, answer: Callable[["LanguageModel", Sequence["Job"]], Finished], jobs: Sequence["Job"]
    ) -> Finished:
        from llm_etre.backends.local.batching import new_tokens

        with self._lock:
            started = time.perf_counter()
            # Each token of a reply reads all the weights, and two lanes would read them twice.
            is_brief = all(job.choices or job.request.max_tokens <= BRIEF_REPLY for job in jobs)
            tokens = new_tokens(self.model, jobs) if is_brief and self.model.takes_lanes else None
            parts = self.model.lanes.run(partial(answer, self.model), jobs, tokens)
            finished = [each for part in parts for each in part]
            seconds = round((time.perf_counter() - started) / len(finished), 6)
        return [(index, replace(reply, seconds=seconds)) for index, reply in finished]
