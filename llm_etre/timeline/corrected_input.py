"""An input's texts, each with the corrections that are about it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from llm_etre._util.hashing import fingerprint
from llm_etre._util.progress import say
from llm_etre.corpora.collection import Problems
from llm_etre.corpora.corrections import Correction, read_corrections
from llm_etre.dates.normaliser import DateOrder
from llm_etre.pipeline.jobs import Items
from llm_etre.timeline.anchors import AnchorSearch
from llm_etre.timeline.correcting import Located
from llm_etre.timeline.reading import Text


class CorrectedInput:
    """Finds the corrections' words before any model loads, and lists those that no longer match."""

    def __init__(self, texts: Items[Text], paths: Sequence[Path], order: DateOrder | None) -> None:
        self._texts, self._corrections = texts, read_corrections(paths)
        self._located: dict[int, tuple[Located, ...]] = {}
        self.strays: list[Located] = []  # those whose document is not in the input
        if self._corrections:
            self._locate(order)
            self._report(paths)

    def __len__(self) -> int:
        return len(self._texts)

    def __iter__(self) -> Iterator[Text]:
        return (replace(text, corrections=self._located.get(n, ())) for n, text in enumerate(self._texts))

    def stamp(self) -> str:
        return f"{self._texts.stamp()} {fingerprint([each.record() for each in self._corrections])}"

    def _locate(self, order: DateOrder | None) -> None:
        numbers: dict[tuple[str, str | None], list[int]] = defaultdict(list)
        for number, text in enumerate(self._texts):
            numbers[text.id, text.file].append(number)
            numbers[text.id, None].append(number)
        # A lone text may have been renamed.
        unknown = {each.document for each in self._corrections if (each.document, None) not in numbers}
        is_lone = len(self._texts) == len(unknown) == 1
        wanted: dict[int, list[Correction]] = defaultdict(list)
        for each in self._corrections:
            own = numbers[each.document, each.file] or numbers[each.document, None] or [0] * is_lone
            for number in own:
                wanted[number].append(each)
            if not own:
                self.strays.append(Located(each, (), "" if each.undone else "there is no such document"))
        for number, text in enumerate(self._texts):
            if number in wanted:
                search = AnchorSearch(text.checked(order)[0].text)
                self._located[number] = tuple(_located(each, search) for each in wanted[number])
        # Of rows that share an id, one with the words is enough.
        found = {each.correction for own in self._located.values() for each in own if each.spans}
        for number, located in self._located.items():
            self._located[number] = tuple(e for e in located if e.spans or e.correction not in found)

    def _report(self, paths: Sequence[Path]) -> None:
        every = {e.correction: e for own in (*self._located.values(), self.strays) for e in own}
        problems, count = Problems(), sum(not correction.undone for correction in every)
        for each in every.values():
            if each.problem:
                problems.add(each)
        say(f"{count - problems.count} of {count} corrections match, from {', '.join(map(str, paths))}")
        if problems.count:
            say(f"these corrections no longer match, and are not applied:\n{problems}", warn=True)


def _located(correction: Correction, search: AnchorSearch) -> Located:
    if correction.undone:
        return Located(correction)
    spans = tuple(filter(None, map(search.find, correction.anchors)))
    if len(spans) < len(correction.anchors):
        return Located(correction, (), "those words have changed, are gone, or stand in several places")
    return Located(correction, spans)
