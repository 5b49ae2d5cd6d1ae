"""What a model reads from a whole document: events, time expressions, their links, and the events' order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from llm_etre.dates.normaliser import Direction
from llm_etre.dates.periods import Period
from llm_etre.documents import Document, Span
from llm_etre.predictions import Exchange, Usage

DOCUMENT_DATE = -1  # stands beside the numbers of a document's time expressions


class Factuality(StrEnum):
    HAPPENED = "happened"
    NEGATED = "negated"
    PLANNED = "planned"
    HYPOTHETICAL = "hypothetical"


class LinkKind(StrEnum):
    STARTS_IN = "starts in"
    ENDS_IN = "ends in"
    BEFORE = "before"  # it starts before that time, or by then
    AFTER = "after"


@dataclass(frozen=True, slots=True)
class Reference:
    """A time from which an expression's value may follow."""

    time: (
        int | None
    )  # a time expression's number, DOCUMENT_DATE, or None for a time that the text never dates
    direction: Direction
    probability: float


@dataclass(frozen=True, slots=True)
class Timex:
    span: Span
    value: Period | None = None
    references: Sequence[Reference] = ()  # where the value has yet to be worked out
    probability: float = 1.0  # of the value


@dataclass(frozen=True, slots=True)
class TimeLink:
    event: int
    time: int  # a time expression's number, or DOCUMENT_DATE
    kind: LinkKind
    probability: float


@dataclass(frozen=True, slots=True)
class EventDates:
    start: Period | None = None
    end: Period | None = None
    before: Period | None = None  # bounds on the start
    after: Period | None = None


@dataclass(frozen=True, slots=True)
class PassageResult:
    """How it went when a server was asked about one passage."""

    exchanges: Sequence[Exchange]
    problem: str = ""  # why it is unanswered, if it is
    note: str = ""


@dataclass(frozen=True)
class Annotation:
    events: Sequence[Span]  # in text order
    factuality: Sequence[Factuality]
    timexes: Sequence[Timex]
    links: Sequence[TimeLink]
    pairs: np.ndarray  # (pairs, 2): event numbers, the earlier in the text first
    points: np.ndarray  # (pairs, 4, 4): for each of POINTS, the probabilities of RELATIONS
    probabilities: np.ndarray  # (pairs, labels), in the predictor's scheme
    labels: Sequence[str]
    coreference: np.ndarray  # (pairs,): the probability that both are mentions of one event
    usage: Usage = field(default_factory=Usage)
    underspecified: Sequence[Timex] = ()  # such as "now": no link and no reference leads to them
    # The rest are a server's.
    dates: Sequence[EventDates] = ()  # by event, in place of links
    passages: Sequence[PassageResult] = ()
    stopped: str = ""  # why nothing more could be asked


# Takes documents, and for each whether to find events beside its own.
Annotator = Callable[[Sequence[Document], Sequence[bool]], Sequence[Annotation]]
