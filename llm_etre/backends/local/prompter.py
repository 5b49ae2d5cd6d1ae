"""Messages and choices as a model's tokens."""

import re
from array import array
from collections.abc import Sequence
from datetime import datetime
from functools import cache, cached_property
from typing import Any, TypeAlias

from jinja2 import TemplateError

from llm_etre.backends.protocol import Message
from llm_etre.errors import InputError, first_line

Tokens: TypeAlias = "array[int]"  # a ninth of a list's memory, and it sorts the same way
# What a chat template gets for today, so that a prompt is the same on every day. It is Llama 3's own default.
TEMPLATE_DATE = datetime(2024, 7, 26)
# A template can be handed data but no function, so a macro takes the place of transformers' clock.
_CLOCK = (
    "{% macro strftime_now(format) %}{% for part in format.replace('%-d', '%d').split('%') %}"
    "{{ part if loop.first else date_parts.get(part[:1], '') + part[1:] }}{% endfor %}{% endmacro %}"
)
_DATE_PARTS = {code: TEMPLATE_DATE.strftime(f"%{code}") for code in "aAbBcdDeFHIjmMpSTuwxXyY"}


class Prompter:
    def __init__(self, tokenizer: Any, is_causal: bool) -> None:
        self.tokenizer = tokenizer
        self.is_chat = bool(tokenizer.chat_template)
        # A base causal model continues the prompt's own line.
        self._lead = " " if is_causal and not self.is_chat else ""
        special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._control = re.compile("|".join(re.escape(token) for token in special if token[1:]) or "(?!)")
        self.encode_choices = cache(self._encode_choices)

    def render(self, messages: Sequence[Message]) -> str:
        # A space inside a control token keeps a user's text from ending its turn.
        safe = [(role, self._control.sub(lambda m: f"{m[0][0]} {m[0][1:]}", text)) for role, text in messages]
        if not self.is_chat:
            return "\n\n".join(text for _, text in safe)
        try:
            return self._chat(safe, self._takes_parts)
        except TemplateError as error:
            raise InputError(f"the model's chat template refuses this prompt: {first_line(error)}") from None

    def _chat(self, messages: Sequence[Message], as_parts: bool) -> str:
        chat = [
            {"role": role, "content": [{"type": "text", "text": text}] if as_parts else text}
            for role, text in messages
        ]
        template = self.tokenizer.get_chat_template()
        dated = (
            {"chat_template": _CLOCK + template, "date_parts": _DATE_PARTS}
            if "strftime_now" in template
            else {}
        )
        rendered: str = self.tokenizer.apply_chat_template(
            chat, tokenize=False, add_generation_prompt=True, **dated
        )
        return rendered

    @cached_property
    def _takes_parts(self) -> bool:
        """The templates of some multimodal models take only a list of parts, and silently drop a string."""
        return "a probe" not in self._chat([("user", "a probe")], as_parts=False)

    def encode(self, conversations: Sequence[Sequence[Message]]) -> list[Tokens]:
        prompts: list[Tokens] = []
        for start in range(0, len(conversations), 512):
            texts = [self.render(messages) for messages in conversations[start : start + 512]]
            # A chat template writes its own BOS.
            encoded = self.tokenizer(texts, add_special_tokens=not self.is_chat, verbose=False)
            prompts += (array("i", ids) for ids in encoded["input_ids"])
        return prompts

    def _encode_choices(self, choices: tuple[str, ...]) -> tuple[Tokens, ...]:
        encoded = [
            array("i", self.tokenizer.encode(self._lead + c, add_special_tokens=False)) for c in choices
        ]
        if len({tokens.tobytes() for tokens in encoded}) < len(encoded):
            raise InputError(f"this model's tokenizer cannot tell the choices {', '.join(choices)} apart")
        # "before" would always outscore "before or during", unless it has to end there.
        end = array("i", [self.tokenizer.eos_token_id or 0])
        return tuple(
            tokens + end if sum(other[: len(tokens)] == tokens for other in encoded) > 1 else tokens
            for tokens in encoded
        )
