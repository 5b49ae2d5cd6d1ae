"""One reply as an answer to its question."""

import math
import random
from collections.abc import Callable

from llm_etre.documents import Pair
from llm_etre.predictions import Status
from llm_etre.prompting.conversations import ConversationRunner
from llm_etre.prompting.parsing import stated_confidence
from llm_etre.prompting.questions import Prompt, Question
from llm_etre.prompting.token_probabilities import choice_probabilities
from llm_etre.prompting.verdicts import Answer


class Reader:
    def __init__(self, runner: ConversationRunner) -> None:
        self._runner, self.is_sampled = runner, bool(runner.temperature)

    def read(
        self, prompt: Prompt, sample: int, pair: Pair, parse: Callable[[Question, str, str, str], str | None]
    ) -> Answer:
        reply, temperature = prompt.conversations[sample].reply, self._runner.temperature
        if reply.status is not Status.OK:
            return Answer(None, reply.status, problem=reply.problem)
        if reply.logprobs is not None:
            values, best = list(prompt.choices), max(reply.logprobs)
            value = values[reply.logprobs.index(best)]
            if temperature:  # a sample is a draw from the scores, and costs no second pass
                weights = [math.exp((logprob - best) / temperature) for logprob in reply.logprobs]
                value = random.Random(self._runner.seed(prompt, -1, sample)).choices(values, weights)[0]
            scores = dict(zip(values, map(math.exp, reply.logprobs), strict=True))
            return Answer(value, probabilities=scores, confidence=scores[value])

        pair, text = pair.swapped() if prompt.question.swapped else pair, reply.text or ""
        if not (found := parse(prompt.question, text, pair.first.text, pair.second.text)):
            return Answer(None, Status.UNPARSED, problem="the reply decides nothing")
        probabilities = choice_probabilities(reply.tokens, prompt.choices, found)
        confidence = None
        if self._runner.weighs_votes:
            confidence = probabilities[found] if probabilities else stated_confidence(text)
        return Answer(found, probabilities=probabilities, confidence=confidence)
