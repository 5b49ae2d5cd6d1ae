"""The text of Word, PDF, HTML and mail files."""

from llm_etre.corpora.extraction.files import SUFFIXES, extract
from llm_etre.corpora.extraction.result import Extracted

__all__ = ["SUFFIXES", "Extracted", "extract"]
