"""Template files: found inside their folders, compiled once, and run in a sandbox."""

import traceback
from collections.abc import Callable, Mapping, MutableMapping
from functools import lru_cache
from pathlib import Path
from types import CodeType
from typing import Any

from jinja2 import Environment, FileSystemLoader, Template, TemplateNotFound, TemplateSyntaxError, meta

from llm_etre.errors import InputError, first_line, unknown
from llm_etre.prompting.sandbox import Sandbox, TooMuchWork
from llm_etre.prompting.strategies import prompt_folders, refuse_outside


class Templates(FileSystemLoader):
    """`sources` holds every template that was read, and `variables` the names that they use."""

    def __init__(self, prompts: str | Path | None) -> None:
        super().__init__(prompt_folders(prompts), encoding="utf-8-sig")
        self.sources: dict[str, str] = {}
        self.variables: set[str] = set()
        self._prompts, self._sandbox = prompts, Sandbox(self)
        self._includes_by_variable = False

    def read(self, name: str) -> None:
        """A template and those that it includes."""
        if name in self.sources:
            return
        try:
            source = self.get_source(self._sandbox, name)[0]
            _, variables, included = _compile(name, source)
        except TemplateNotFound:
            known = (each for each in self.list_templates() if each.endswith(".jinja"))
            raise InputError(unknown("template", name, known)) from None
        except TemplateSyntaxError as error:
            raise InputError(f"template {name}, line {error.lineno}: {error.message}") from None
        except RecursionError:
            raise InputError(f"template {name}: it is nested too deeply") from None
        except UnicodeDecodeError:
            raise InputError(f"template {name}: not UTF-8 text; save the file as UTF-8") from None
        self.sources[name] = source
        self.variables |= variables
        self._includes_by_variable |= None in included
        for other in filter(None, included):
            self.read(other)

    def may_use(self, variable: str) -> bool:
        return self._includes_by_variable or variable in self.variables

    def render(self, name: str, variables: Mapping[str, object]) -> str:
        try:
            return self._sandbox.render(name, variables).strip()
        except InputError:
            raise
        except Exception as error:  # a template can raise anything, by dividing by zero for one
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in self.sources]
            place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else name
            known = "" if isinstance(error, TooMuchWork) else f"; its variables are {', '.join(variables)}"
            raise InputError(f"template {place}: {first_line(error)}{known}") from None

    def get_source(self, environment: Environment, template: str) -> tuple[str, str, Callable[[], bool]]:
        source, filename, is_current = super().get_source(environment, template)
        if self._prompts is not None and Path(self._prompts, template.lstrip("/")).is_file():
            refuse_outside(Path(filename), Path(self._prompts))
        return source, filename, is_current

    def load(
        self, environment: Environment, name: str, globals: MutableMapping[str, Any] | None = None
    ) -> Template:
        self.read(name)
        return Template.from_code(environment, _compile(name, self.sources[name])[0], globals or {})


@lru_cache(1024)  # by content, so the cells of a grid share the work and an edited file is never stale
def _compile(name: str, source: str) -> tuple[CodeType, set[str], list[str | None]]:
    """The code, the variables that it uses, and the templates that it includes; None for a computed name."""
    sandbox = Sandbox()
    tree = sandbox.parse_bounded(source)
    variables, included = meta.find_undeclared_variables(tree), list(meta.find_referenced_templates(tree))
    return sandbox.compile(tree, name, name), variables, included
