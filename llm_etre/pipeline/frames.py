"""Predictions as a DataFrame."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from llm_etre.algebra import Scheme
from llm_etre.backends.settings import DEFAULT_MODEL
from llm_etre.corpora import Collection, Input
from llm_etre.metrics import refuse_leak
from llm_etre.predictions import Predictor, prediction_table
from llm_etre.predictors.consistency import make_consistent
from llm_etre.predictors.factory import known_schemes, open_predictor, scheme_for

if TYPE_CHECKING:
    import pandas


def predict(
    source: Input,
    model: str | Predictor = DEFAULT_MODEL,
    *,
    scheme: str | Path | Scheme | None = None,
    consistent: bool = False,
    allow_leak: bool = False,
    **settings: Any,
) -> "pandas.DataFrame":
    """`llm-etre predict`, with the prediction CSV as its result. `settings` are the predictor's.

    If `source` is a DataFrame, each row of the result has the index of the row that it came from.
    """
    import pandas

    if isinstance(model, str):
        collection = Collection(source, scheme, known=known_schemes(model), most_held=None)
        model = open_predictor(model, scheme_for(collection, model, scheme), **settings)
    elif settings or scheme:
        raise TypeError("a predictor has its scheme and settings already")
    else:
        collection = Collection(source, model.scheme, most_held=None)
    entries = list(collection)
    pairs, gold = [entry.pair for entry in entries], [entry.label or None for entry in entries]
    if not allow_leak:
        refuse_leak(collection.name, zip(gold, model.trained_on(pairs), strict=True))
    predictions = make_consistent(model.predict(pairs)) if consistent else model.predict(pairs)
    results = zip(predictions, gold, (entry.extra for entry in entries), strict=True)
    columns, rows = prediction_table(model.scheme, results, collection.columns)
    index = source.index[[entry.row for entry in entries]] if isinstance(source, pandas.DataFrame) else None
    return pandas.DataFrame(list(rows), index, columns)
