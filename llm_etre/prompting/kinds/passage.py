"""One request a passage: the model puts all its events on one time line, and every pair follows from that."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from llm_etre._util.hashing import fingerprint
from llm_etre.algebra import POINTS, RELATIONS
from llm_etre.algebra.ranges import range_relations
from llm_etre.documents import Pair
from llm_etre.errors import InputError
from llm_etre.predictions import Status
from llm_etre.prompting.calibration import Calibration
from llm_etre.prompting.judging import certain
from llm_etre.prompting.kinds.base import Judged, QuestionKind
from llm_etre.prompting.passages import Passage, passages_of
from llm_etre.prompting.positions import gold_positions, read_positions, reply_schema, write_positions
from llm_etre.prompting.questions import Case, Conversation, Prompt, Question
from llm_etre.prompting.verdicts import Answer, Verdict

if TYPE_CHECKING:
    from llm_etre.prompting.examples import Example
    from llm_etre.prompting.reading import Reader
    from llm_etre.prompting.rendering import Renderer

TOKENS_AN_EVENT, TOKENS_WITH_RANGES = 24, 36
_read_positions = lru_cache(256)(read_positions)  # once for all the pairs of a passage


class PassageQuestion(QuestionKind):
    keys = ("ranges",)
    can_be_scored = False

    def cases(self, pairs: Sequence[Pair], questions: Sequence[Question], renderer: "Renderer") -> list[Case]:
        cases = [Case(pair) for pair in pairs]
        for passage in self._passages(pairs):
            prompt = self._prompt(passage)
            for case in (cases[index] for index in passage.pairs):
                case.prompts, case.names = [prompt], passage.names_of(case.pair)
        return cases

    def judge(
        self, samples: Sequence[tuple[Case, int]], reader: "Reader", calibration: Calibration | None
    ) -> list[Judged]:
        verdicts = (self._verdict(case, case.prompts[0].conversations[sample]) for case, sample in samples)
        return [([Answer(verdict.label, verdict.status)], verdict) for verdict in verdicts]

    def right_replies(
        self, examples: Sequence["Example"], renderer: "Renderer"
    ) -> Iterator[tuple[Prompt, str]]:
        if self.strategy.free_text:
            raise InputError("a label holds no reasoning about a whole passage; set free_text to false")
        for passage in self._passages([example.pair for example in examples]):
            own = [examples[index] for index in passage.pairs]
            labels = [(*passage.names_of(example.pair), example.label) for example in own]
            positions = gold_positions(list(passage.names.values()), labels, own[0].scheme.rules)
            yield self._prompt(passage), write_positions(positions, self.strategy.ranges)

    def _questions(self, with_cues: bool) -> list[Question]:
        return [Question("passage", self.strategy.template)]

    def _passages(self, pairs: Sequence[Pair]) -> Iterator[Passage]:
        return passages_of(pairs, self.strategy.sentences, self.strategy.passage_events)

    def _prompt(self, passage: Passage) -> Prompt:
        names, has_ranges = list(passage.names.values()), self.strategy.ranges
        variables = {"text": passage.marked(), "events": names}
        return Prompt(
            self._questions(with_cues=False)[0],
            variables | {"date": passage.document.date or ""},
            fingerprint(variables),
            {},
            schema=reply_schema(names, has_ranges),
            more_tokens=len(names) * (TOKENS_WITH_RANGES if has_ranges else TOKENS_AN_EVENT),
        )

    def _verdict(self, case: Case, conversation: Conversation) -> Verdict:
        """A reply that was cut short still holds for the events that it reached."""
        reply, is_last = conversation.reply, len(conversation.turns) > len(self.strategy.earlier_turns)
        is_readable = is_last and reply.status in (Status.OK, Status.TRUNCATED)
        found = _read_positions(reply.text or "", reply.status is Status.OK) if is_readable else {}
        if missing := [name for name in case.names if name not in found]:
            if reply.status is Status.OK:
                return Verdict(None, Status.UNPARSED, f"the reply gives no interval for {missing[0]}")
            return Verdict(None, reply.status, reply.problem)
        indices = range_relations(*(np.array(found[name]) for name in case.names))
        relations = {point: RELATIONS[index] for point, index in zip(POINTS, indices.tolist(), strict=True)}
        label = self.rules.decode(relations)
        reason = f"{label}: {self.rules.describe(label)}"
        return Verdict(label, Status.OK, reason, {}, relations, certain(relations))
