"""A model's price: the user's own, or else that in the data which ships with genai-prices."""

import re
from contextlib import suppress
from typing import Any

from llm_etre._util.files import config_file
from llm_etre._util.progress import say
from llm_etre._util.settings import read_toml, validate
from llm_etre.backends.money import Price
from llm_etre.backends.settings import Access, ModelSettings

# Nobody runs these on their own machine, so an unknown host that serves one is a gateway to its maker.
_CLOSED_WEIGHTS = re.compile(r"gpt-\d|o\d|chatgpt|claude|gemini|grok", re.IGNORECASE)


def price_of(settings: ModelSettings, url: str, access: Access, is_remote: bool) -> Price | None:
    stated = settings.price
    if stated and not access.is_for_file:
        return stated
    listed = listed_price(settings.name, url, settings.extra.get("service_tier"))
    if not (stated and listed):
        # A file that calls an unlisted, remote model free would lift --max-cost.
        return None if stated and is_remote and not stated.cost(1, 1) else stated or listed
    price = Price(
        input=max(stated.input, listed.input),
        output=max(stated.output, listed.output),
        cached_input=max(stated.cached, listed.cached),
    )
    if price.cost(2, 1, cached=1) > stated.cost(2, 1, cached=1):
        say(
            f"an experiment file cannot lower the listed price of {settings.model}, so it counts as "
            f"{price.input:g},{price.output:g}; put your own price in {config_file('prices.toml')}",
            warn=True,
        )
    return price


def listed_price(model: str, url: str, service_tier: object = None) -> Price | None:
    path = config_file("prices.toml")
    if path.is_file() and model in (prices := read_toml(path)):
        return validate(Price, prices[model], f"{path}: {model}")
    bare = model.rpartition("/")[2]  # a gateway's "openai/gpt-6-luna"
    places: list[tuple[str, str | None]] = [(model, url)] if url.startswith("https:") else []
    places += [(bare, None)] if _CLOSED_WEIGHTS.match(bare) else []
    for name, provider in places:
        from genai_prices import Usage, calc_price

        context = {"service_tier": str(service_tier)} if service_tier else None
        with suppress(LookupError):
            rates = calc_price(Usage(), name, provider_api_url=provider, price_context=context).model_price
            if rates.input_mtok is not None and rates.output_mtok is not None:
                return Price(
                    input=_base(rates.input_mtok),
                    output=_base(rates.output_mtok),
                    cached_input=_base(rates.cache_read_mtok or rates.input_mtok),
                )
    return None


def _base(rate: Any) -> float:
    """The first tier's: the next mostly starts at prompts of 200,000 tokens."""
    return float(getattr(rate, "base", rate))
