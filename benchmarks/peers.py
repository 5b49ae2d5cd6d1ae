"""What other libraries take for a feature's work, where matrix products are not its limit. In seconds."""

import numpy as np
from common import timed


def load(folder):
    from tieval.datasets.readers import TempEval3DocumentReader

    return timed(lambda: [TempEval3DocumentReader(path).read() for path in folder.iterdir()])[1]


def render(predictor, pairs):
    """The harness's templating. It is given the passages, which we have to cut and mark."""
    from lm_eval.utils import apply_template

    from llm_etre._util.files import bundled

    passage, question = (
        (bundled("prompts") / f"{name}.jinja").read_text() for name in ("_passage", "unified")
    )
    template = question.replace('{% include "_passage.jinja" %}', passage)
    documents = [
        {**predictor.renderer.variables(pair), "point": point, "order": order}
        for pair in pairs
        for point in ("starts", "ends")
        for order in ("first", "later")
    ]
    return timed(lambda: [apply_template(template, document) for document in documents])[1]


def api(url, conversations, concurrency):
    """The harness's client. It is given the prompts, and neither stores nor reads the replies."""
    from lm_eval.api.instance import Instance
    from lm_eval.models.openai_completions import LocalChatCompletion

    model = LocalChatCompletion(base_url=f"{url}/chat/completions", model="m", num_concurrent=concurrency)
    chats = [[{"role": role, "content": text} for role, text in messages] for messages in conversations]
    requests = [
        Instance("generate_until", {}, (model.apply_chat_template(c), {"until": []}), 0) for c in chats
    ]
    return timed(lambda: model.generate_until(requests))[1]


def report(folder):
    """Only each run's F1 and its interval, by scikit-learn and SciPy's bootstrap with 1,000 draws."""
    import pandas
    from scipy.stats import bootstrap
    from sklearn.metrics import f1_score

    def interval(path):
        run = pandas.read_csv(path, keep_default_na=False)
        codes, names = pandas.factorize(pandas.concat([run.gold, run.label]))
        labels = np.flatnonzero(names != "VAGUE")

        def f1(gold, predicted):
            return f1_score(gold, predicted, labels=labels, average="micro", zero_division=0)

        columns = codes.reshape(2, -1)
        if len(run) == 1:
            return f1(*columns)
        return bootstrap(columns, f1, paired=True, n_resamples=1000, method="percentile", vectorized=False)

    return timed(lambda: [interval(path) for path in folder.glob("*.csv")])[1]
