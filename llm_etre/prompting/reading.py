"""One reply as an answer to its question."""

import math
import random
from functools import cache

from llm_etre.algebra import Scheme, load_scheme
from llm_etre.documents import Pair
from llm_etre.predictions import Status
from llm_etre.prompting.conversations import Conversation, ConversationRunner, Prompt
from llm_etre.prompting.parsing import EventParser, LabelParser, parse_choice
from llm_etre.prompting.questions import EVENTS
from llm_etre.prompting.token_probabilities import choice_probabilities
from llm_etre.prompting.verdicts import Answer


class Reader:
    def __init__(self, interviewer: ConversationRunner, scheme: Scheme) -> None:
        self._interviewer = interviewer
        self._labels = LabelParser(scheme, interviewer.renderer.words)

    def read(self, prompt: Prompt, conversation: Conversation, pair: Pair) -> Answer:
        reply, question, temperature = conversation.reply, prompt.question, self._interviewer.temperature
        if reply.status is not Status.OK:
            return Answer(None, reply.status, problem=reply.problem)
        if reply.logprobs is not None:
            values, best = list(prompt.choices), max(reply.logprobs)
            value = values[reply.logprobs.index(best)]
            if temperature:  # a sample is a draw from the scores, and costs no second pass
                weights = [math.exp((logprob - best) / temperature) for logprob in reply.logprobs]
                seed = self._interviewer.seed(prompt, -1, conversation.sample)
                value = random.Random(seed).choices(values, weights)[0]
            return Answer(value, probabilities=dict(zip(values, map(math.exp, reply.logprobs), strict=True)))

        pair = pair.swapped() if question.swapped else pair
        text, words = reply.text or "", (pair.first.text, pair.second.text)
        if not question.choices:
            found = self._labels.parse(text, *words)
        elif question.choices == EVENTS:
            found = EventParser(**dict(question.variables)).parse(text, *words)
        elif question.choices == ("before", "after"):  # a reply may say it the other way round
            found = (_before_or_after().parse(text, *words) or "").lower()
            found = found if found in question.choices else None
        else:
            found = parse_choice(text, question.choices)
        if found:
            return Answer(found, probabilities=choice_probabilities(reply.tokens, prompt.choices, found))
        return Answer(None, Status.UNPARSED, problem="the reply decides nothing")


@cache
def _before_or_after() -> LabelParser:
    scheme = load_scheme("matres")
    return LabelParser(scheme, scheme.words)
