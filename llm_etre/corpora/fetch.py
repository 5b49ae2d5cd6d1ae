"""Download the benchmarks' pinned files, with checksums."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pooch

from llm_etre._util.progress import progress
from llm_etre._util.settings import read_toml
from llm_etre.corpora.benchmarks import data_folder
from llm_etre.errors import InputError, RunStopped, first_line, unknown

GITHUB = "https://raw.githubusercontent.com"


def fetch(names: Sequence[str] = (), mirror: str = GITHUB) -> tuple[Path, int]:
    """Bring the named corpora, or all, into the corpora folder. Files that pass their checksum stay."""
    sources = read_toml(Path(__file__).with_name("origins.toml"))
    folders = set()
    for name in names or sources["corpora"]:
        if name not in sources["corpora"]:
            raise InputError(unknown("corpus", name, sources["corpora"]))
        folders.update(sources["corpora"][name])

    checksums, urls = {}, {}
    for line in Path(__file__).with_name("checksums.txt").read_text().splitlines():
        file, checksum = line.split()
        folder, _, name = file.rpartition("/")
        if folder in folders:
            checksums[file], urls[file] = (
                checksum,
                f"{mirror.rstrip('/')}/{sources['folders'][folder]}/{name}",
            )

    pooch.get_logger().setLevel("WARNING")
    files = pooch.create(data_folder(), base_url="", registry=checksums, urls=urls, retry_if_failed=2)

    def download(file: str) -> None:
        try:
            (data_folder() / file).parent.mkdir(parents=True, exist_ok=True)
            files.fetch(file)
        except (OSError, ValueError) as error:
            raise RunStopped(f"cannot fetch {file}: {first_line(error)}") from None

    with progress("fetch", len(urls)) as advance, ThreadPoolExecutor(8) as pool:
        for _ in pool.map(download, urls):
            advance(1)
    return data_folder(), len(urls)
