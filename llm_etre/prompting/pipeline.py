"""A strategy's way from pairs to predictions: render, ask, read, judge, vote."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from llm_etre._util.garbage import few_collections
from llm_etre._util.hashing import fingerprint
from llm_etre.algebra import Scheme
from llm_etre.backends import Request
from llm_etre.backends.stored import CachedBackend
from llm_etre.documents import Pair
from llm_etre.predictions import UNANSWERED, Exchange, Prediction, Status, Usage
from llm_etre.prompting.calibration import Calibration
from llm_etre.prompting.conversations import Conversation, ConversationRunner, Prompt, samples_to_settle
from llm_etre.prompting.judging import PointDecoder, label_verdict, passage_verdict
from llm_etre.prompting.passages import TOKENS_AN_EVENT, passages_of, read_intervals
from llm_etre.prompting.questions import questions_for, rules_for
from llm_etre.prompting.reading import Reader
from llm_etre.prompting.verdicts import Answer, Verdict, vote

_read_intervals = lru_cache(256)(read_intervals)  # once for all the pairs of a passage


@dataclass(slots=True)
class Case:
    """One pair on its way to a prediction."""

    pair: Pair
    prompts: Sequence[Prompt] = ()
    names: Sequence[str] = ()  # of its two events in a passage
    answers: list[list[Answer]] = field(default_factory=list)  # by sample and prompt
    verdicts: list[Verdict] = field(default_factory=list)  # by sample


class PromptPipeline:
    def __init__(
        self,
        interviewer: ConversationRunner,
        scheme: Scheme,
        calibration: Calibration | None,
        with_cues: bool,
    ) -> None:
        self._interviewer, self._renderer = interviewer, interviewer.renderer
        self._strategy = strategy = interviewer.renderer.strategy
        self._scheme, self._rules = scheme, rules_for(strategy, scheme)
        self.questions = questions_for(strategy, scheme, with_cues)
        self._reader = Reader(interviewer, scheme)
        is_sampled = bool(interviewer.temperature)
        self.judge = PointDecoder(strategy.asks, self.questions, self._rules, calibration, is_sampled)
        self._calibrated_on = set(calibration.documents.split()) if calibration else set()
        uses = [f"calibrated on {calibration.fitted_on}"] if calibration else []
        uses += [f"{strategy.shots} examples of {self._renderer.examples_name}"] * bool(strategy.shots)
        self._labelled_data = "; ".join(uses) or "none"

    @few_collections()
    def ask(self, asker: CachedBackend, pairs: Sequence[Pair], judges: bool = True) -> list[Case]:
        """With early stopping in rounds, each with the fewest samples that could settle a vote."""
        cases = self._cases(pairs)
        while waiting := [(c, n) for c in cases if (n := self._samples_wanted(c)) > len(c.verdicts)]:
            wanted: dict[Prompt, int] = {}
            for case, count in waiting:
                for prompt in case.prompts:
                    wanted[prompt] = max(count, wanted.get(prompt, 0))
            self._interviewer.converse(asker, wanted)
            if not (judges or self._strategy.early_stop):
                break
            self._judge([(case, sample) for case, n in waiting for sample in range(len(case.verdicts), n)])
        return cases

    def predictions(
        self, asker: CachedBackend, pairs: Sequence[Pair], seen: Sequence[bool]
    ) -> Iterator[Prediction]:
        paid: set[Request] = set()  # a reply that serves several pairs or samples counts for the first
        samples = self._strategy.samples
        for case, is_seen in zip(self.ask(asker, pairs), seen, strict=True):
            verdict, usage, note, exchanges = vote(case.verdicts, self._scheme.labels), Usage(), "", []
            for sample, answers in enumerate(case.answers):
                for prompt, answer in zip(case.prompts, answers, strict=True):
                    for request, reply in prompt.conversations[sample].turns:
                        note = note or reply.note
                        if request not in paid:
                            paid.add(request)
                            tokens = reply.prompt_tokens, reply.completion_tokens
                            usage += Usage(int(tokens[0] > 0), *tokens, reply.seconds, reply.cost)
                    read = answer.value, answer.probabilities, answer.status
                    exchanges.append(
                        Exchange(str(prompt.question), sample, request.messages, reply.text, *read)
                    )
            if not note and case.pair.document.fingerprint[:12] in self._calibrated_on:
                note = "the calibration was fitted on some of these pairs, so their score is optimistic"
            yield Prediction(
                case.pair,
                self._scheme,
                verdict.label,
                verdict.status,
                self._interviewer.method,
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
                context=self._strategy.context,
                labelled_data=self._labelled_data,
            )

    def _cases(self, pairs: Sequence[Pair]) -> list[Case]:
        cases, strategy = [Case(pair) for pair in pairs], self._strategy
        if strategy.asks == "passage":
            for passage in passages_of(pairs, strategy.context, strategy.passage_events):
                variables, tokens = passage.variables(), TOKENS_AN_EVENT * len(passage.names)
                prompt = Prompt(
                    self.questions[0], variables, fingerprint(variables), {}, passage.schema(), tokens
                )
                for case in (cases[index] for index in passage.pairs):
                    case.prompts, case.names = (
                        [prompt],
                        [*map(passage.name, (case.pair.first, case.pair.second))],
                    )
            return cases
        choices = [
            dict(zip(q.choices, q.choices, strict=True)) or self._renderer.words for q in self.questions
        ]
        for case in cases:
            sides = [case.pair, case.pair.swapped()] if strategy.both_orders else [case.pair]
            about = [(self._renderer.variables(side), side.fingerprint) for side in sides]
            case.prompts = [
                Prompt(q, *about[q.swapped], c) for q, c in zip(self.questions, choices, strict=True)
            ]
        return cases

    def _samples_wanted(self, case: Case) -> int:
        if not self._strategy.early_stop:
            return self._strategy.samples
        if any(verdict.status in UNANSWERED for verdict in case.verdicts):  # the vote is void already
            return 0
        return samples_to_settle([verdict.vote for verdict in case.verdicts], self._strategy.samples)

    def _judge(self, samples: Sequence[tuple[Case, int]]) -> None:
        if self._strategy.asks == "passage":
            for case, sample in samples:
                case.verdicts.append(verdict := self._place(case, case.prompts[0].conversations[sample]))
                case.answers.append([Answer(verdict.label, verdict.status)])
            return
        read = [
            (case.pair, [self._reader.read(p, p.conversations[sample], case.pair) for p in case.prompts])
            for case, sample in samples
        ]
        is_label = self._strategy.asks == "label"
        verdicts = (
            [label_verdict(answers[0]) for _, answers in read] if is_label else self.judge.verdicts(read)
        )
        for (case, _), (_, answers), verdict in zip(samples, read, verdicts, strict=True):
            case.answers.append(answers)
            case.verdicts.append(verdict)

    def _place(self, case: Case, conversation: Conversation) -> Verdict:
        """A reply that was cut short still holds for the events that it reached."""
        reply = conversation.reply
        is_readable = reply.status in (Status.OK, Status.TRUNCATED)
        is_last = len(conversation.turns) == len(self._renderer.turns)
        found = (
            _read_intervals(reply.text or "", reply.status is Status.OK) if is_readable and is_last else {}
        )
        if not (missing := [name for name in case.names if name not in found]):
            return passage_verdict([found[name] for name in case.names], self._rules)
        if reply.status is Status.OK:
            return Verdict(None, Status.UNPARSED, f"the reply gives no interval for {missing[0]}")
        return Verdict(None, reply.status, reply.problem)
