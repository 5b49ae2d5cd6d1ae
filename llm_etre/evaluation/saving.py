"""A report's files, in a folder that may also hold the user's own."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from llm_etre._util.files import details_folder
from llm_etre._util.ownership import Owner, has_columns, opening

# The first reports had no manifest. These are the files that they could lack, and those tables' columns.
_OPTIONAL = re.compile(
    r"(seeds|label_order|samples|low_data|distance|calibration|labels|errors|diagnostics|confusion)\.csv"
    r"|figures/(leaderboard|errors|efficiency|calibration|samples|low_data)(-\d+)?\.(png|pdf)"
)
_COLUMNS = (
    "run runs seeds f1 f1_sd macro_f1 macro_f1_sd order f1_range pairs_changed said_before samples percent "
    "pairs precision recall accuracy confidence sentences_apart"
)


def save_report(
    output: Path, files: Mapping[Path, str | bytes], columns: Collection[str], overwrite: bool
) -> None:
    """An earlier report's other files go, since they would pass for this one's."""
    owner, page = Owner.of_folder(output, overwrite), output / "details" / "report.html"
    allowed = [*columns, *_COLUMNS.split()]

    def is_ours(path: Path) -> bool:
        if path.suffix == ".csv":
            return has_columns(path, ["pairs_set"], allowed)
        if path == page:
            return "<title>llm-etre: " in opening(page)
        if path.suffix in (".md", ".tex"):
            return bool(re.search(r"\| run \| f1 \||\\toprule\n(run & f1|Factor & Level) &", opening(path)))
        return has_board

    board = output / "leaderboard.csv"
    has_board = not owner.files and board.is_file() and opening(board).startswith("pairs_set,run,")
    for path in files:
        owner.claim(path, is_ours)
    earlier = set(owner.files)
    if has_board:
        found = (*output.glob("*.csv"), *output.glob("figures/*"))
        earlier = {path for path in found if _OPTIONAL.fullmatch(path.relative_to(output).as_posix())}
    details_folder(output)
    owner.write(files)
    owner.remove(sorted(earlier - files.keys()), is_ours)
