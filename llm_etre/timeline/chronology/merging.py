"""Which mentions are of one event. A wrong merge hides an event, so any doubt leaves two rows.

The thresholds were chosen on corpus/cases/dev; benchmarks/mentions.py scores them.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from heapq import nsmallest
from itertools import product
from math import inf
from typing import NamedTuple

from llm_etre.annotations import Factuality
from llm_etre.dates.periods import Period, period
from llm_etre.timeline.chronology.contexts import Context, contexts
from llm_etre.timeline.chronology.result import DAY, DocumentSummary, Mention, agree, meet

COREFERENT = 0.9  # what the model must give two mentions in one passage
PASSAGE = 1500  # characters; the model has read nearer mentions together
# How alike two contexts must be, by what the dates say.
SAME_DAY, SAME_PERIOD, ONE_UNDATED, OTHER_DAY = 0.1, 0.25, 0.3, 0.4
CROWDED = 0.4  # where a document has several such events at that time, as it has of "said"
SLIP = 3 * DAY  # dates further apart are taken for two events
COPY = 8  # words; a shorter sentence may be written twice by chance
RIVAL = 0.7  # of a link's similarity: another candidate that reaches it leaves the link in doubt
KEYS, RECENT = 4, 6  # a mention meets so many earlier ones under each of so many words: time stays linear


class _Link(NamedTuple):
    strength: float
    first: Mention
    second: Mention
    is_sure: bool = False  # by the model or as a copy, so it may join mentions of one passage


def merge(documents: Sequence[DocumentSummary]) -> list[list[Mention]]:
    """Every mention is in one group. Groups and their mentions are in the documents' order."""
    judge = _Judge(documents, contexts(documents))
    blocks: dict[tuple[str, Factuality], list[Mention]] = defaultdict(list)
    links = []
    for document in documents:
        for mention in document.mentions:
            blocks[judge.contexts[mention].stem, mention.factuality].append(mention)
        for first, second, probability in document.same_events:
            one, other = document.mentions[first], document.mentions[second]
            if probability >= COREFERENT and one.factuality is other.factuality and _dates_allow(one, other):
                links.append(_Link(1 + probability, one, other, True))
    for block in blocks.values():
        links += judge.links(block)
    return _groups([mention for document in documents for mention in document.mentions], links)


def _dates_allow(one: Mention, other: Mention) -> bool:
    return not (one.likely and other.likely) or agree(one.likely, other.likely)


def _is_exact(own: Period) -> bool:
    return own.end - own.start <= DAY


class _Judge:
    def __init__(self, documents: Sequence[DocumentSummary], found: Mapping[Mention, Context]) -> None:
        self.contexts, self._documents = found, documents
        self._written = [self._known_until(document) for document in documents]

    def links(self, block: Sequence[Mention]) -> Iterator[_Link]:
        """Among mentions of one stem and factuality."""
        dates: dict[int, Counter[Period]] = defaultdict(Counter)
        for mention in block:
            dates[mention.document].update(filter(None, [mention.likely]))
        links, candidates = [], defaultdict(list)
        for one, other in self._pairs(block):
            first, second = self.contexts[one], self.contexts[other]
            if self._is_copy(one, other):
                yield _Link(2, one, other, True)
            elif not _in_one_passage(one, other) and not first.clashes(second):
                needed, similarity = self._needed(one, other, dates), first.similarity(second)
                if needed < inf and _dates_allow(one, other):
                    candidates[one].append((similarity, other))
                    candidates[other].append((similarity, one))
                if similarity >= needed:
                    links.append(_Link(similarity * SAME_DAY / needed, one, other))

        def has_rival(own: Mention, other: Mention) -> bool:
            least = RIVAL * self.contexts[own].similarity(self.contexts[other])
            return any(
                rival is not other and (rival.document == other.document or not _dates_allow(rival, other))
                for similarity, rival in candidates[own][: 4 * KEYS * RECENT]
                if similarity >= least and not self._is_copy(rival, other)
            )

        for link in links:
            is_contested = not _dates_allow(link.first, link.second)
            if is_contested or not (has_rival(link.first, link.second) or has_rival(link.second, link.first)):
                yield link

    def _pairs(self, block: Sequence[Mention]) -> Iterator[tuple[Mention, Mention]]:
        """Those that share their wording, their day, or one of their rarest words."""
        counts = Counter(word for mention in block for word in self.contexts[mention].weights)
        recent: dict[object, deque[Mention]] = defaultdict(lambda: deque(maxlen=RECENT))
        for mention in block:
            context, day = self.contexts[mention], (mention.row["date"] or mention.near)[:10]
            rarest = nsmallest(KEYS, ((counts[word], word) for word in context.weights if counts[word] > 1))
            keys = [(context.wording, mention.row["date"]), *rarest, *filter(None, [day])]
            for earlier in dict.fromkeys(earlier for key in keys for earlier in recent[key]):
                yield earlier, mention
            for key in keys:
                recent[key].append(mention)

    def _is_copy(self, one: Mention, other: Mention) -> bool:
        """As in a quoted mail. Daily notes repeat their sentences too, but under other dates."""
        wording = self.contexts[one].wording
        if wording != self.contexts[other].wording or len(wording) <= COPY:
            return False
        if one.likely and other.likely:
            return agree(one.likely, other.likely)
        has_one_sender = one.row["speaker"] and one.row["speaker"] == other.row["speaker"]
        return one.bounds == other.bounds != (None, None) or bool(
            has_one_sender and meet(one.range, other.range)
        )

    def _needed(self, one: Mention, other: Mention, dates: Mapping[int, Counter[Period]]) -> float:
        """`dates` counts those that each document gives to such events."""
        first, second = one.likely, other.likely
        if not (first and second):
            dated, undated = (first, other) if first else (second, one)
            is_open = dated and meet((dated.start, dated.end), undated.range)
            # The same words under another date, or none, are more likely a routine than a retelling.
            is_routine = self.contexts[one].wording == self.contexts[other].wording
            is_specific = self.contexts[one].shares_detail(self.contexts[other])
            return ONE_UNDATED if is_open and is_specific and not is_routine else inf
        if agree(first, second):
            if dates[one.document][first] > 1 or dates[other.document][second] > 1:
                return CROWDED
            return SAME_DAY if _is_exact(first) and _is_exact(second) else SAME_PERIOD
        # Two accounts of one event can differ on its date only if each could know of either date, and
        # neither tells of such an event on both.
        could_know = min(self._written[one.document], self._written[other.document]) > max(
            first.start, second.start
        )
        is_near = _is_exact(first) and _is_exact(second) and abs(first.start - second.start) <= SLIP
        is_retold = self.contexts[one].wording != self.contexts[other].wording
        is_possible = could_know and is_near and is_retold and one.period and other.period
        sides = ((one, second), (other, first))
        if is_possible and not any(agree(own, date) for m, date in sides for own in dates[m.document]):
            return OTHER_DAY
        return inf

    @staticmethod
    def _known_until(document: DocumentSummary) -> float:
        """The end of the day on which it was written, or else of the last on which something happened."""
        if document.date:
            return period(document.date).end
        past = (m.likely for m in document.mentions if m.factuality is Factuality.HAPPENED)
        return max(((own.start // DAY + 1) * DAY for own in past if own), default=-inf)


def _in_one_passage(one: Mention, other: Mention) -> bool:
    return one.document == other.document and abs(one.row["offset"] - other.row["offset"]) < PASSAGE


@dataclass(eq=False)
class _Group:
    by_document: dict[int, list[Mention]]
    dates: set[Period]

    def admits(self, other: "_Group", link: _Link) -> bool:
        """A chain of links must not join what a direct comparison would keep apart."""
        shared = self.by_document.keys() & other.by_document.keys()
        pairs = (pair for n in shared for pair in product(self.by_document[n], other.by_document[n]))
        if not link.is_sure and any(_in_one_passage(*pair) for pair in pairs):
            return False
        differing = [
            (a, b) for a, b in product(self.dates - other.dates, other.dates - self.dates) if not agree(a, b)
        ]
        if _dates_allow(link.first, link.second):
            return not differing
        return not shared and all(abs(a.start - b.start) <= SLIP for a, b in differing)


def _groups(mentions: Sequence[Mention], links: Sequence[_Link]) -> list[list[Mention]]:
    """The strongest links first."""
    groups = {m: _Group({m.document: [m]}, set(filter(None, [m.likely]))) for m in mentions}
    for link in sorted(links, key=lambda link: -link.strength):
        small, large = sorted(
            (groups[link.first], groups[link.second]), key=lambda group: len(group.by_document)
        )
        if small is not large and large.admits(small, link):
            large.dates |= small.dates
            for document, own in small.by_document.items():
                large.by_document.setdefault(document, []).extend(own)
                groups.update(dict.fromkeys(own, large))
    members = defaultdict(list)
    for mention in mentions:
        members[groups[mention]].append(mention)
    return list(members.values())
