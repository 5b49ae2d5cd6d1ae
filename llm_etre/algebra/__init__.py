"""Temporal relations as statements about time points (sections 2 and 4 of the paper)."""

from llm_etre.algebra.decoding import LabelDecoder
from llm_etre.algebra.points import POINTS, RELATIONS, PointRelation, mirror_answers, point_distributions
from llm_etre.algebra.rules import VAGUE, Rules
from llm_etre.algebra.scheme import SCHEMES, Scheme, infer_scheme, load_scheme

__all__ = [
    "POINTS",
    "RELATIONS",
    "SCHEMES",
    "VAGUE",
    "LabelDecoder",
    "PointRelation",
    "Rules",
    "Scheme",
    "infer_scheme",
    "load_scheme",
    "mirror_answers",
    "point_distributions",
]
