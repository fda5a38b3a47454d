"""The table of formats. To add one, write a module with a `batches.Reader` and list it here."""

from typing import NamedTuple

from fsspec.utils import infer_compression

from dsvm.data.location import Location


class Format(NamedTuple):
    extensions: tuple[str, ...]
    reader: str  # module:function, imported on first use, since each brings a library of its own


FORMATS = {
    "csv": Format(("csv",), "dsvm.data.formats.delimited:read"),
    "tsv": Format(("tsv", "tab"), "dsvm.data.formats.delimited:read"),
    "parquet": Format(("parquet", "pq"), "dsvm.data.formats.parquet:read"),
    "excel": Format(("xlsx", "xlsm", "xlsb", "xls", "ods"), "dsvm.data.formats.excel:read"),
    "arff": Format(("arff",), "dsvm.data.formats.arff:read"),
    "jsonl": Format(("jsonl", "ndjson", "json"), "dsvm.data.formats.json_lines:read"),
    "npy": Format(("npy",), "dsvm.data.formats.numpy_files:read_npy"),
    "npz": Format(("npz",), "dsvm.data.formats.numpy_files:read_npz"),
    "svmlight": Format((), "dsvm.data.formats.svmlight:read"),
}
DEFAULT = "svmlight"  # whose files have no usual extension
STORE = "zarr"  # is read in place, so it needs no reader


def compression_of(file: Location) -> str | None:
    return infer_compression(file.name)


def format_of(file: Location) -> str | None:
    """What the extension says."""
    name = file.name.lower()
    if compression_of(file):
        name = name.rpartition(".")[0]
    extension = name.rpartition(".")[2]
    return next((key for key, entry in FORMATS.items() if extension in entry.extensions), None)
