"""Which files a model's name means. Imports neither torch nor transformers."""

import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from llm_etre._util.files import bundled, read_text
from llm_etre._util.hashing import fingerprint
from llm_etre._util.settings import read_toml
from llm_etre.errors import InputError, first_line, unknown

PROCESSOR_TEMPLATE = "chat_template.json"  # where some multimodal models keep theirs
_SETTINGS = ["config.json", "tokenizer_config.json", "chat_template.jinja", PROCESSOR_TEMPLATE]


@dataclass(frozen=True)
class Source:
    location: str  # a hub id or an absolute folder
    revision: str  # the hub's commit, or the folder's fingerprint
    folder: Path  # holds at least the model's settings
    is_folder: bool = False
    dtype: str | None = None  # a preset's

    @property
    def name(self) -> str:
        """Fit for a manifest, which must not hold this machine's paths."""
        return Path(self.location).name if self.is_folder else self.location

    def load_options(self) -> dict[str, object]:
        # Unset, trust_remote_code can prompt on stdin.
        return {"trust_remote_code": False} | ({} if self.is_folder else {"revision": self.revision})

    def config_text(self) -> str:
        return read_text(self.folder / _SETTINGS[0])

    def chat_template(self) -> str:
        """The text in which the chat template stands; empty if the model has none."""
        config, template, processor = (
            read_text(p) if (p := self.folder / name).is_file() else "" for name in _SETTINGS[1:]
        )
        return template or config.partition('"chat_template"')[2] or processor


def require_torch() -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError("local models need torch and transformers; install llm-etre with its [local] extra")


def resolve(name: str, revision: str | None = None, base: Path = Path()) -> Source:
    """A folder, a preset or a hub id, in that order."""
    require_torch()
    folder = base / Path(name).expanduser()
    if (folder / "config.json").is_file():
        return Source(str(folder.resolve()), folder_fingerprint(folder), folder, is_folder=True)

    presets = read_toml(bundled("local_models") / "presets.toml")
    found = [p for short, p in presets.items() if name.lower() in (short, p["id"].lower())]
    preset = found[0] if found else {"id": name}
    if not found and (folder.is_dir() or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name)):
        raise InputError(f"{folder} is not a model's folder: it has no config.json")
    if not found and "/" not in name:
        raise InputError(f"{unknown('model', name, presets)} (a hub id is written owner/name)")
    snapshot = _hub_settings(preset["id"], revision or preset.get("revision"))
    if not (snapshot / "config.json").is_file():
        raise InputError(f"{name} is not a transformers model: it has no config.json")
    return Source(preset["id"], snapshot.name, snapshot, dtype=preset.get("dtype"))


def folder_fingerprint(folder: Path) -> str:
    """Hashing weights would take minutes. No tool can set ctime, so every rewrite shows in it."""
    stats = {path.name: path.stat() for path in folder.iterdir() if path.is_file() and path.name[0] != "."}
    return fingerprint({name: (s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats.items()})


def _hub_settings(repository: str, revision: str | None) -> Path:
    """The cache goes first: a rerun needs no network, and keeps its commit when the hub's main moves."""
    import huggingface_hub as hub
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        cached = [hub.try_to_load_from_cache(repository, name, revision=revision) for name in _SETTINGS[:2]]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
        with disable_progress_bars():
            return Path(hub.snapshot_download(repository, revision=revision, allow_patterns=_SETTINGS))
    except Exception as error:  # the hub's errors share no base class across its HTTP clients
        raise InputError(
            f"unknown model {repository!r}: it is no folder here, and huggingface.co did not give it; "
            f"check the name, your network and HF_TOKEN ({first_line(error)})"
        ) from None
