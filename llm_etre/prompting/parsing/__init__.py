"""Reading what models really write. A reply that decides nothing gives None, never a guess."""

from llm_etre.prompting.parsing.choices import parse_choice
from llm_etre.prompting.parsing.cleaning import without_thoughts
from llm_etre.prompting.parsing.confidence import stated_confidence
from llm_etre.prompting.parsing.events import EventParser
from llm_etre.prompting.parsing.labels import LabelParser

__all__ = ["EventParser", "LabelParser", "parse_choice", "stated_confidence", "without_thoughts"]
