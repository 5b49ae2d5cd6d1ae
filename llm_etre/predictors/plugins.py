"""A user's own code, named as py:module:name."""

import inspect
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from llm_etre._util.hashing import fingerprint
from llm_etre.errors import InputError, unknown


def is_code(name: object) -> bool:
    return isinstance(name, str) and name.startswith("py:")


def load_code(name: str, base: Path = Path()) -> Any:
    """`module` is a file or package in `base`, the path of a .py file, or an installed module."""
    module_name, _, member = name.removeprefix("py:").rpartition(":")
    if not (is_code(name) and module_name and member):
        raise InputError(f"cannot read {name!r}; write py:MODULE:NAME, as in py:mine:MyPredictor")
    file = base / Path(module_name if module_name.endswith(".py") else f"{module_name}.py").expanduser()
    folder = str((file.parent if file.is_file() else base).resolve())
    sys.path.insert(0, folder)  # only while it is imported, for the modules beside it
    try:
        module = _from_file(file) if file.is_file() else import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise InputError(f"cannot import {name}: {error}") from None
    finally:
        sys.path.remove(folder)
    if not hasattr(module, member):
        public = [each for each in vars(module) if not each.startswith("_")]
        raise InputError(f"{name}: {unknown('name', member, public)}")
    return getattr(module, member)


def source_fingerprint(code: Any) -> str | None:
    """Of the file that defines a function, a class, or an object's class."""
    with suppress(OSError, TypeError):  # code from a notebook or a C extension has no file
        defined = code if inspect.isroutine(code) or inspect.isclass(code) else type(code)
        return fingerprint(Path(inspect.getfile(defined)).read_bytes().hex())
    return None


def _from_file(file: Path) -> ModuleType:
    """Under a name of its own, so that it hides no other module, and an edited file is read again."""
    name = f"{file.stem}_{fingerprint(str(file.resolve()), (source := file.read_bytes()).hex())}"
    if name not in sys.modules:
        spec = spec_from_file_location(name, file.resolve())
        assert spec
        sys.modules[name] = module = module_from_spec(spec)
        try:
            exec(compile(source, file.resolve(), "exec"), vars(module))  # cached bytecode can miss an edit
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
