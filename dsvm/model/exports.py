"""The other tools' formats that a model can be written in."""

from dsvm.data.location import Location
from dsvm.errors import InputError
from dsvm.model.libsvm import export_libsvm
from dsvm.model.model import Model


def export(model: Model, to: str, location: Location, overwrite: bool) -> list[Location]:
    """Returns the files written. `overwrite` is for those beside `location`, which the caller cannot know of."""
    if to == "libsvm":
        return export_libsvm(model, location, overwrite)
    if to != "onnx":
        raise InputError(f"a model can be exported to 'onnx' or 'libsvm', and not to {to!r}")
    from dsvm.model.onnx.export import export_onnx

    export_onnx(model, location)
    return [location]
