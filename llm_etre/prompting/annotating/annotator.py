"""Asking a server about documents. A document's passages go in turn, and many documents side by side."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from llm_etre._util.hashing import derive_seed, fingerprint
from llm_etre.algebra import Scheme
from llm_etre.annotations import Annotation, Annotator, PassageResult
from llm_etre.backends import FullBackend, Reply, Request
from llm_etre.backends.estimates import CostEstimator
from llm_etre.backends.money import Estimate
from llm_etre.backends.settings import THINKING_TOKENS
from llm_etre.backends.store import Store
from llm_etre.backends.stored import CachedBackend, Submitter
from llm_etre.dates.periods import period
from llm_etre.documents import Document, Span, apart
from llm_etre.errors import InputError
from llm_etre.predictions import Exchange, Status, Usage
from llm_etre.prompting.annotating.assembling import UNREAD, assemble
from llm_etre.prompting.annotating.passages import EXCERPTS, EventMark, Mark, Passage, cut, timexes_in
from llm_etre.prompting.annotating.replies import UnusableReply, read_listed, read_marked, sentences_of
from llm_etre.prompting.templates import Templates

MARKUP, LIST = "_timeline.jinja", "_timeline-list.jinja"
TOKENS_A_CHARACTER, SPARE_TOKENS = 1.25, 256  # a reply's limit; a text with twice the usual events fits
TRIAL = 8  # passages that may fail before any was read
WORDS_AN_EVENT = 5  # for an estimate; the project's corpus has one in about six
_ADVICE = {
    MARKUP: "Use a larger model, or --strategy cues, which asks only simple questions",
    LIST: "Use a larger model, install llm-etre[local] so that the bundled model finds them, or name "
    "the events with <e1> markers or --terms",
}
_NO_DATES = "some of your events have no date and count as having happened, since the server's list failed: "


@dataclass
class _Progress:
    """How far a document has come."""

    passage: Passage
    remaining: list[Span]  # the new text of the later passages, the next one last
    read: list[tuple[Passage, Sequence[Mark]]] = field(default_factory=list)
    results: list[PassageResult] = field(default_factory=list)
    attempts: list[Exchange] = field(default_factory=list)  # at this passage
    problem: str = ""  # of the last attempt
    unusable: list[str] = field(default_factory=list)  # the problems of passages whose call did not fail
    usage: Usage = field(default_factory=Usage)
    is_done: bool = False

    @property
    def exchanges(self) -> list[Exchange]:
        return [exchange for result in self.results for exchange in result.exchanges] + self.attempts

    def advance(self, marks: Sequence[Mark] | None, problem: str = "", note: str = "") -> None:
        """After a passage that was not read, the next carries on from the last that was."""
        self.results.append(PassageResult(tuple(self.attempts), problem, note))
        self.attempts, self.problem, self.is_done = [], "", not self.remaining
        if marks is not None:
            self.read.append((self.passage, marks))
        if self.remaining:
            new = self.remaining.pop()
            self.passage = self.passage.followed_by(new, marks) if marks else replace(self.passage, new=new)


class ServerAnnotator:
    """With a scheme it asks for the timeline markup. Without one it asks only for events and dates, in a list
    that small models can write too, and leaves the order to a strategy of pairs.
    """

    def __init__(
        self,
        backend: FullBackend,
        store: Store | None,
        scheme: Scheme | None,
        prompts: str | Path | None,
        temperature: float,
        seed: int,
        max_tokens: int | None,
        shows_progress: bool,
    ) -> None:
        self._backend, self._store, self._scheme = backend, store, scheme
        self._temperature, self._seed, self._max_tokens = temperature, seed, max_tokens
        self._title, self._has_read = "passages" if shows_progress else None, False
        self._templates, self._template = Templates(prompts), MARKUP if scheme else LIST
        self._templates.read(self._template)
        if not self._templates.may_use(needed := "text" if scheme else "sentences"):
            raise InputError(f"template {self._template} never uses {{{{ {needed} }}}}; add it")

    @property
    def gives_order(self) -> bool:
        return self._scheme is not None

    @property
    def fingerprint(self) -> str:
        return fingerprint(self._templates.sources, self._temperature, self._seed, self._max_tokens)

    def __call__(
        self,
        documents: Sequence[Document],
        detect: Sequence[bool],
        fallback: Callable[[], Annotator | None] = lambda: None,
    ) -> list[Annotation]:
        """`fallback` may give another annotator, for a server that cannot do it."""
        cached, every = CachedBackend(self._backend, self._store, self._title), _started(documents, detect)
        cause = self._try_out(cached, every)
        if cause and (other := fallback()):
            note = f"the bundled model found the events and dates, since {self._failure(cause)}"
            return [
                replace(annotation, usage=each.usage, passages=[PassageResult(each.exchanges, note=note)])
                for each, annotation in zip(every, other(documents, detect), strict=True)
            ]
        while waiting := [each for each in every if not each.is_done]:
            if cause:
                for each in waiting:
                    self._give_up(each, cause)
            else:
                self._ask(cached, waiting, self._take)
        stopped = str(cached.stopped or "")
        if cause and any(map(self._is_needed, every)):
            stopped = f"{self._failure(cause)}. {_ADVICE[self._template]}"
        return [replace(self._annotation(each), stopped=stopped) for each in every]

    def _try_out(self, cached: CachedBackend, every: Sequence[_Progress]) -> str:
        """Why the server cannot do it, if so. That should cost a few requests, and not a few a document."""
        failed: list[str] = []
        while not (self._has_read or cached.stopped) and len(failed) < TRIAL:
            if not (waiting := [each for each in every if not each.is_done][:TRIAL]):
                break
            self._ask(cached, waiting, self._take)
            failed = [problem for each in every for problem in each.unusable]
        return "" if self._has_read or cached.stopped or not failed else failed[0]

    def _failure(self, cause: str) -> str:
        wanted = "timeline markup" if self.gives_order else "list of events"
        return f"{self._backend.identity['model']} gave no {wanted} that could be used ({cause})"

    def estimate(
        self, documents: Sequence[Document], detect: Sequence[bool], counted: set[str]
    ) -> tuple[Estimate, list[Annotation]]:
        """With no call. Where the store has no reply, the annotations' events are a guess."""
        cached, every = CostEstimator(self._backend, self._store, counted), _started(documents, detect)
        while waiting := [each for each in every if not each.is_done]:
            self._ask(cached, waiting, self._take_or_guess)
        return cached.estimate, list(map(self._annotation, every))

    def submit(self, documents: Sequence[Document], detect: Sequence[bool]) -> list[Annotation | None]:
        """Hand in each document's next passage. Those that the store has in full get their annotation."""
        cached, every = Submitter(self._backend, self._store), _started(documents, detect)
        queued: set[int] = set()

        def take(progress: _Progress, request: Request, reply: Reply) -> None:
            if reply.status is Status.ERROR:
                queued.add(id(progress))
            else:
                self._take(progress, request, reply)

        while waiting := [each for each in every if not each.is_done and id(each) not in queued]:
            self._ask(cached, waiting, take)
        if cached.stopped and self._backend.pricing and not self._backend.pricing.budget.reserved:
            raise cached.stopped
        return [self._annotation(each) if each.is_done else None for each in every]

    def _ask(
        self,
        cached: CachedBackend,
        waiting: Sequence[_Progress],
        take: Callable[[_Progress, Request, Reply], None],
    ) -> None:
        requests = [self._request(each.passage, each.problem) for each in waiting]
        paid = set()  # a reply that serves several documents counts for the first
        for progress, request, reply in zip(waiting, requests, cached.ask(requests), strict=True):
            if request not in paid and reply.prompt_tokens:
                paid.add(request)
                progress.usage += Usage(
                    1, reply.prompt_tokens, reply.completion_tokens, reply.seconds, reply.cost
                )
            take(progress, request, reply)

    def _request(self, passage: Passage, problem: str) -> Request:
        document, marks = passage.document, passage.marks()
        variables: dict[str, object] = {
            "date": document.date or "",
            # Days count from 1 January 1970, a Thursday.
            "weekday": document.date and (period(document.date).start // 86400 + 3) % 7,
            "date_order": document.date_order,
            "detects": passage.detects,
            "has_events": bool(passage.given),
            "problem": problem,
        }
        if self.gives_order:
            variables |= {
                "text": passage.shown(passage.spans, marks).strip(),
                "goes_on": bool(passage.carried),
            }
        else:
            times = {timex.span: marks[timex.span] for timex in timexes_in(passage.carried)}
            sentences = (" ".join(passage.shown([span], marks).split()) for span in sentences_of(passage))
            variables |= {"earlier": passage.shown(passage.excerpts, times), "sentences": list(sentences)}
        prompt = self._templates.render(self._template, variables)
        # The excerpts count at their longest, so that an estimate knows the limit before any reply.
        characters = passage.new[1] - passage.new[0] + EXCERPTS * bool(passage.excerpts)
        room = int(characters * TOKENS_A_CHARACTER) + SPARE_TOKENS
        room += THINKING_TOKENS * self._backend.thinks
        # With a strategy of pairs, the user's limit may be meant for its short answers.
        limit = max(self._max_tokens or room, 0 if self.gives_order else room)
        seed = derive_seed(self._seed, prompt) if self._temperature else None
        return Request((("user", prompt),), (), limit, self._temperature, seed)

    def _read(self, passage: Passage, reply: Reply) -> tuple[list[Mark] | None, Status, str]:
        marks, status, problem = None, reply.status, reply.problem
        if status is Status.OK:
            try:
                marks = (read_marked if self.gives_order else read_listed)(passage, reply.text or "")
            except UnusableReply as error:
                status, problem = Status.UNPARSED, f"the reply was refused, since {error}"
        elif status is Status.TRUNCATED and "max_tokens" not in problem:
            problem += "; raise max_tokens"
        return marks, status, problem

    def _take(self, progress: _Progress, request: Request, reply: Reply) -> None:
        marks, status, problem = self._read(progress.passage, reply)
        progress.attempts.append(
            Exchange(
                f"passage {len(progress.results) + 1}" + ", second attempt" * bool(progress.attempts),
                0,
                request.messages,
                reply.text,
                None if marks is None else f"{len(marks)} marks",
                None,
                status,
                reply.reasoning,
                reply.served_model,
                reply.fingerprint,
                reply.default_temperature,
            )
        )
        self._has_read |= marks is not None
        if marks is not None:
            progress.advance(marks, note=reply.note)
        elif status is Status.ERROR:
            progress.advance(None, problem)
        elif status is Status.UNPARSED and not progress.problem and self._is_needed(progress):
            progress.problem = problem  # a second attempt is told what was wrong
        else:
            self._give_up(progress, problem)

    def _give_up(self, progress: _Progress, problem: str) -> None:
        progress.unusable.append(problem)
        progress.advance(None, *((problem, "") if self._is_needed(progress) else ("", _NO_DATES + problem)))

    def _take_or_guess(self, progress: _Progress, request: Request, reply: Reply) -> None:
        passage = progress.passage
        # The estimator's stand-ins have no tokens. After a list that failed, the fallback may find events.
        if reply.prompt_tokens and (self.gives_order or self._read(passage, reply)[0] is not None):
            self._take(progress, request, reply)
            return
        words = [word.span() for word in re.compile(r"\S+").finditer(passage.document.text, *passage.new)]
        spans = sorted([*passage.given, *apart(words[::WORDS_AN_EVENT] * passage.detects, passage.given)])
        labels = (replace(UNREAD, start=(n, n), end=(n, n)) for n in range(len(spans)))
        progress.advance([EventMark(*each, date="2000-01-01") for each in zip(spans, labels, strict=True)])

    def _is_needed(self, progress: _Progress) -> bool:
        """Whether there is no timeline without its replies."""
        return self.gives_order or progress.passage.detects

    def _annotation(self, progress: _Progress) -> Annotation:
        annotation = assemble(progress.passage.document, progress.read, self._scheme)
        return replace(annotation, usage=progress.usage, passages=progress.results)


def _started(documents: Sequence[Document], detect: Sequence[bool]) -> list[_Progress]:
    every = []
    for document, detects in zip(documents, detect, strict=True):
        first, *later = list(cut(document)) or [(0, 0)]
        has_work = first != (0, 0) and (detects or bool(document.events))
        every.append(_Progress(Passage(document, first, detects), later[::-1], is_done=not has_work))
    return every
