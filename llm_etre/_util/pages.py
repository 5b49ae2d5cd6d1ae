"""Templates for pages that are one offline HTML file. Each extends `page_files/base.html`."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined


@cache
def page_templates(folder: Path) -> Environment:
    """The folder's templates. Values are escaped, and so is `data`, which a script reads as `pageData()`."""
    environment = Environment(
        loader=FileSystemLoader([folder, Path(__file__).with_name("page_files")]),
        autoescape=True,
        undefined=StrictUndefined,
        keep_trailing_newline=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment
