"""A strategy's way from pairs to predictions: render, ask, read, judge, vote."""

from collections.abc import Iterator, Sequence

from llm_etre.backends import Request
from llm_etre.backends.stored import CachedBackend
from llm_etre.documents import Pair
from llm_etre.predictions import UNANSWERED, Exchange, Prediction, Usage
from llm_etre.prompting.calibration import Calibration
from llm_etre.prompting.conversations import ConversationRunner, samples_to_settle
from llm_etre.prompting.questions import Case, Prompt
from llm_etre.prompting.reading import Reader
from llm_etre.prompting.verdicts import Answer, confidences, vote

_UNWEIGHTED = "some votes were not weighted: the replies have no logprobs, and state no confidence"


class PromptPipeline:
    def __init__(self, runner: ConversationRunner, calibration: Calibration | None, with_cues: bool) -> None:
        self._runner, self._calibration, self._reader = runner, calibration, Reader(runner)
        self._kind, self._strategy, few_shot = (
            runner.renderer.kind,
            runner.renderer.strategy,
            runner.renderer.few_shot,
        )
        self.questions = self._kind.questions(with_cues)
        self._calibrated_on = set(calibration.documents.split()) if calibration else set()
        uses = [f"calibrated on {calibration.fitted_on}"] if calibration else []
        if few_shot:
            uses.append(
                f"{few_shot.shots} {'retrieved ' * few_shot.is_retrieved}examples of {few_shot.pool.name}"
            )
        self._labelled_data = "; ".join(uses) or "none"

    def ask(self, backend: CachedBackend, pairs: Sequence[Pair], judges: bool = True) -> list[Case]:
        """With early stopping in rounds, each with the fewest samples that could settle a vote."""
        cases = self._kind.cases(pairs, self.questions, self._runner.renderer)
        while waiting := [(c, n) for c in cases if (n := self._samples_wanted(c)) > len(c.verdicts)]:
            wanted: dict[Prompt, int] = {}
            for case, count in waiting:
                for prompt in case.prompts:
                    wanted[prompt] = max(count, wanted.get(prompt, 0))
            self._runner.converse(backend, wanted)
            if not (judges or self._strategy.early_stop):
                break
            self._judge([(case, sample) for case, n in waiting for sample in range(len(case.verdicts), n)])
        return cases

    def predictions(
        self, backend: CachedBackend, pairs: Sequence[Pair], seen: Sequence[bool]
    ) -> Iterator[Prediction]:
        paid: set[Request] = set()  # a reply that serves several pairs or samples counts for the first
        samples = self._strategy.samples
        for case, is_seen in zip(self.ask(backend, pairs), seen, strict=True):
            weights = confidences(case.answers) if self._runner.weighs_votes else []
            verdict = vote(case.verdicts, self._kind.scheme.labels, weights)
            usage, note, exchanges = Usage(), "", []
            for sample, answers in enumerate(case.answers):
                for prompt, answer in zip(case.prompts, answers, strict=True):
                    for request, reply in prompt.conversations[sample].turns:
                        note = note or reply.note
                        if request not in paid:
                            paid.add(request)
                            tokens = reply.prompt_tokens, reply.completion_tokens
                            usage += Usage(int(tokens[0] > 0), *tokens, reply.seconds, reply.cost)
                    exchanges.append(_exchange(prompt, sample, answer))
            if not note and self._runner.weighs_votes and verdict.label and not weights:
                note = _UNWEIGHTED
            if not note and case.pair.document.fingerprint[:12] in self._calibrated_on:
                note = "the calibration was fitted on some of these pairs, so their score is optimistic"
            yield Prediction(
                case.pair,
                self._kind.scheme,
                verdict.label,
                verdict.status,
                self._runner.method,
                verdict.probabilities,
                verdict.relations,
                verdict.points,
                verdict.reason,
                note,
                usage,
                tuple(exchanges),
                trained_on=is_seen,
                votes=tuple(each.vote for each in case.verdicts) if samples > 1 else (),
                samples_saved=0 if verdict.status in UNANSWERED else samples - len(case.verdicts),
                context=self._strategy.sentences,
                labelled_data=self._labelled_data,
            )

    def _samples_wanted(self, case: Case) -> int:
        if not self._strategy.early_stop:
            return self._strategy.samples
        if any(verdict.status in UNANSWERED for verdict in case.verdicts):  # the vote is void already
            return 0
        return samples_to_settle([verdict.vote for verdict in case.verdicts], self._strategy.samples)

    def _judge(self, samples: Sequence[tuple[Case, int]]) -> None:
        judged = self._kind.judge(samples, self._reader, self._calibration)
        for (case, _), (answers, verdict) in zip(samples, judged, strict=True):
            case.answers.append(answers)
            case.verdicts.append(verdict)


def _exchange(prompt: Prompt, sample: int, answer: Answer) -> Exchange:
    request, reply = prompt.conversations[sample].turns[-1]
    return Exchange(
        str(prompt.question),
        sample,
        request.messages,
        reply.text,
        answer.value,
        answer.probabilities,
        answer.status,
        reply.reasoning,
        reply.served_model,
        reply.fingerprint,
        reply.default_temperature,
    )
