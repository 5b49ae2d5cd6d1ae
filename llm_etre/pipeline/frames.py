"""Predictions as a DataFrame."""

from typing import TYPE_CHECKING, Unpack

from llm_etre.corpora import Collection, Input
from llm_etre.errors import RunStopped
from llm_etre.pipeline.driver import Driver
from llm_etre.pipeline.pairs import PairJob
from llm_etre.pipeline.workers import cluster_of
from llm_etre.predictions import prediction_table
from llm_etre.predictors.factory import Model, ModelSpec, SchemeName
from llm_etre.predictors.options import ModelOptions, spelled_out

if TYPE_CHECKING:
    import pandas


@spelled_out
def predict(
    source: Input,
    model: Model | None = None,
    *,
    scheme: SchemeName | None = None,
    consistent: bool = False,
    allow_leak: bool = False,
    workers: int | None = None,
    ray_address: str | None = None,
    **options: Unpack[ModelOptions],
) -> "pandas.DataFrame":
    """`llm-etre predict`, with the prediction CSV as its result.

    If `source` is a DataFrame, each row of the result has the index of the row that it came from.
    """
    import pandas

    spec, cluster = ModelSpec(model, options), cluster_of(workers, ray_address)
    scheme = scheme or getattr(model, "scheme", None)  # a predictor that is already made has its own
    collection = Collection(source, scheme, known=spec.known_schemes(), most_held=None)
    spec = spec.for_input(collection.scheme, bool(scheme) or collection.is_labelled)
    job = PairJob(spec, keeps=True, consistent=consistent, size=None if cluster else len(collection))
    if not allow_leak:
        job.refuse_leak(collection)
    driver = Driver(job, collection, cluster=cluster)
    if stopped := driver.run().stopped:
        raise RunStopped(stopped, job.predictions_in(driver.values))
    driver.tally.warn()
    columns, rows = prediction_table(job.predictor.scheme, driver.values, collection.columns)
    index = source.index[[e.row for e in collection]] if isinstance(source, pandas.DataFrame) else None
    return pandas.DataFrame(list(rows), index, columns)
