"""The file formats, and which files a path names."""

import glob
from collections.abc import Collection
from importlib import import_module
from pathlib import Path

from riskset.data.formats.table import Table, explained
from riskset.errors import InputError, Location, listing
from riskset.spec.data import Data

_READERS = {
    "delimited": (".csv", ".tsv", ".tab", ".txt", ".psv", ".dat", ".gz"),
    "columnar": (".parquet", ".pq", ".arrow", ".arrows", ".feather", ".ipc"),
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "labelled": (".dta", ".sav", ".zsav", ".sas7bdat", ".xpt"),
}
_READER_OF = {suffix: reader for reader, suffixes in _READERS.items() for suffix in suffixes}
_REFUSED = (".rds", ".rdata", ".rda", ".zip", ".7z", ".bz2", ".xz", ".zst", ".json", ".jsonl", ".pkl", ".yaml")


def files_of(path: Path, location: Location | None = None) -> list[Path]:
    """A file, a folder's data files or a glob's, in order. Hidden files and those of a writer's own are left out."""
    if path.is_file():
        return [path]
    # The folder of the study may itself have brackets in its name.
    root = next((each for each in (path, *path.parents) if each.is_dir()), Path())
    pattern = "**/*" if root == path else str(path.relative_to(root))
    names = glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207 - Path.glob refuses some patterns
    files = [root / name for name in sorted(names) if not any(map(_is_aside, Path(name).parts))]
    files = [file for file in files if file.is_file() and (root != path or file.suffix.lower() in _READER_OF)]
    if not files:
        message = f"the folder {path} has no data files" if root == path else f"there is no data file {path}"
        remedy = "check the path" + (", which is relative to the study file" if location else "")
        raise InputError.of(message, remedy, location)
    if len({_READER_OF.get(file.suffix.lower()) for file in files}) > 1:
        message = f"{path} holds files of several formats: {listing(sorted({file.suffix for file in files}))}"
        raise InputError.of(message, "pick some with a glob, such as *.parquet", location)
    return files


def open_table(path: Path, data: Data, names: Collection[str]) -> Table:
    """`names` are columns that the table may have, by which its header is known."""
    if path.suffix.lower() in _REFUSED:
        raise InputError.of(f"{path} is in a format that riskset does not read", "save it as CSV or Parquet")
    reader = import_module(f"{__name__}.{_READER_OF.get(path.suffix.lower(), 'delimited')}")
    with explained(path):
        table: Table = reader.open_table(path, data, names)
    return table


def _is_aside(name: str) -> bool:
    return name.startswith(("_", "~$")) and "=" not in name
