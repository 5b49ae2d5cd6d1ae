"""A question, a prompt that asks it, and the conversations that follow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from llm_etre.backends import Reply, Request
from llm_etre.backends.protocol import Message
from llm_etre.documents import Pair
from llm_etre.prompting.verdicts import Answer, Verdict

EVENTS = ("event_1", "event_2")


@dataclass(frozen=True, slots=True)
class Question:
    name: str
    template: str
    choices: tuple[str, ...] = ()  # none for a label; log-odds are of the first against the last
    variables: tuple[tuple[str, str], ...] = ()
    point: str | None = None  # the point pair that it is about; None for a cue
    means_before: bool = True  # whether the first choice speaks for the first event being earlier
    swapped: bool = False  # asked with the events in the other order

    def __str__(self) -> str:
        return self.name + ", swapped" * self.swapped


@dataclass(eq=False, slots=True)
class Conversation:
    sample: int
    turns: list[tuple[Request, Reply]] = field(default_factory=list)

    @property
    def reply(self) -> Reply:
        return self.turns[-1][1]


@dataclass(eq=False, slots=True)
class Prompt:
    """One question about a pair, or about a passage that several pairs share."""

    question: Question
    variables: Mapping[str, object]
    content: str  # a fingerprint of what it is about, for seeds
    choices: Mapping[str, str]  # each possible answer, and how the model would write it
    examples: Sequence[Message] = ()
    schema: str | None = None
    more_tokens: int = 0
    conversations: list[Conversation] = field(default_factory=list)  # one a sample


@dataclass(slots=True)
class Case:
    """One pair on its way to a prediction."""

    pair: Pair
    prompts: Sequence[Prompt] = ()
    names: Sequence[str] = ()  # of its two events in a passage
    answers: list[list[Answer]] = field(default_factory=list)  # by sample and prompt
    verdicts: list[Verdict] = field(default_factory=list)  # by sample
