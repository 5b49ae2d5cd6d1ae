"""A script for the mock server that reads each text as its markup says."""

import re

from mock_server import completion, prompt_of

from llm_etre.corpora.markup import parse_marks

MARK = re.compile(r"\{(@?)([^{}|]*)((?:\|[^{}]*)?)\}")
LOOKALIKES = str.maketrans("{}|", "()\u00a6")


def text_of(body):
    """The passage of a request for markup or for a list, or None for any other request."""
    _, found, text = prompt_of(body).partition(" all that follows this line.\n")
    return text if found else None


def billed(body, reply, **fields):
    usage = {"prompt_tokens": len(prompt_of(body)) // 4, "completion_tokens": len(reply) // 3 + 1}
    return completion(reply, usage=usage, **fields)


class Marking:
    """Other requests go to `other`. Each reply numbers its time line anew, as a model may."""

    def __init__(self, *marked, other=lambda body: None):
        self.texts, self._marks, self._other = [], [], other
        for each in marked:
            document, _, timexes = parse_marks(each, "")
            spans = sorted([*(event.span for event in document.events), *(timex.span for timex in timexes)])
            written = MARK.findall(re.sub(r"\\.", "_", each))
            self.texts.append(document.text)
            self._marks.append(
                [(span, at, fields.split("|")) for span, (at, _, fields) in zip(spans, written, strict=True)]
            )

    def __call__(self, body):
        return self._other(body) if text_of(body) is None else billed(body, self.reply(body))

    def reply(self, body):
        plain = MARK.sub(r"\2", text_of(body))
        if prompt_of(body).startswith("List"):
            lines = [
                "|".join([number, at + words, *(fields[1:] if at else fields[3:5])])
                for number, sentence in re.findall(r"^(\d+)\. (.*)", plain, re.MULTILINE)
                for _, words, at, fields in self._pieces(sentence)
                if words
            ]
            return "\n".join(lines) or "NONE"
        parts = [list(self._pieces(part)) for part in plain.split(" [...] ")]
        positions = [" ".join(fields[1:3]) for part in parts for _, _, at, fields in part if not at]
        used = sorted({int(number) for each in positions for number in re.findall(r"-?\d+", each)})

        def mark(words, at, fields):
            own = [re.sub(r"-?\d+", lambda n: str(used.index(int(n[0]))), f) for f in fields[1:3] if not at]
            return words and "{" + "|".join([at + words, *own, *fields[1 + len(own) :]]) + "}"

        reply = " [...] ".join("".join(before + mark(*rest) for before, *rest in part) for part in parts)
        return reply if "{" in reply else "NONE"

    def _pieces(self, part):
        """Each mark in a part of one of the texts, with the text before it."""
        pattern = re.compile(r"\s+".join(map(re.escape, part.split())))
        for text, marks in zip(self.texts, self._marks, strict=True):
            if found := pattern.search(text := text.translate(LOOKALIKES)):
                position = found.start()
                for (start, end), at, fields in marks:
                    if position <= start and end <= found.end():
                        yield text[position:start], text[start:end], at, fields
                        position = end
                yield text[position : found.end()], "", "", []
                return
        yield part, "", "", []
