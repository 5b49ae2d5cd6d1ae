"""Predictions as a DataFrame."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from llm_etre.algebra import Scheme
from llm_etre.corpora import Collection, Input
from llm_etre.metrics import refuse_leak
from llm_etre.predictions import prediction_table
from llm_etre.predictors.consistency import make_consistent
from llm_etre.predictors.factory import Model, ModelSpec

if TYPE_CHECKING:
    import pandas


def predict(
    source: Input,
    model: Model | None = None,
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

    spec = ModelSpec(model, settings)
    collection = Collection(source, scheme, known=spec.known_schemes(), most_held=None)
    model = spec.for_input(collection.scheme, bool(scheme) or collection.is_labelled).predictor
    entries = list(collection)
    pairs, gold = [entry.pair for entry in entries], [entry.label or None for entry in entries]
    if not allow_leak:
        refuse_leak(collection.name, zip(gold, model.trained_on(pairs), strict=True))
    predictions = make_consistent(model.predict(pairs)) if consistent else model.predict(pairs)
    results = zip(predictions, gold, (entry.extra for entry in entries), strict=True)
    columns, rows = prediction_table(model.scheme, results, collection.columns)
    index = source.index[[entry.row for entry in entries]] if isinstance(source, pandas.DataFrame) else None
    return pandas.DataFrame(list(rows), index, columns)
