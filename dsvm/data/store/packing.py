"""The CF conventions, by which xarray and netCDF pack real numbers into integers and mark missing ones."""

import base64
import struct
from dataclasses import dataclass

import numpy as np
import zarr


@dataclass(frozen=True)
class Packing:
    """A value is stored * scale_factor + add_offset, unless the stored number is one of `missing`."""

    scale_factor: float | None
    add_offset: float | None
    missing: tuple[float, ...]
    is_unsigned: bool  # netCDF-3 keeps unsigned integers as signed ones

    @staticmethod
    def of(array: zarr.Array) -> "Packing | None":
        """None where the stored values are the real ones. Malformed attributes raise `ValueError`."""
        if array.dtype.kind not in "iuf":
            return None
        attributes: dict[str, object] = dict(array.attrs)
        scale_factor = _number(attributes, "scale_factor")
        add_offset = _number(attributes, "add_offset")
        missing = [*_numbers(attributes, "_FillValue"), *_numbers(attributes, "missing_value")]
        # In format 2, xarray keeps _FillValue as the fill value. A zero there is more likely zarr's own default.
        if array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in attributes and array.fill_value:
            missing.append(float(array.fill_value))
        missing = [value for value in missing if not np.isnan(value)]
        is_unsigned = array.dtype.kind == "i" and str(attributes.get("_Unsigned")).lower() == "true"
        if scale_factor is None and add_offset is None and not missing and not is_unsigned:
            return None
        return Packing(scale_factor, add_offset, tuple(missing), is_unsigned)

    def is_missing(self, stored: np.ndarray) -> np.ndarray:
        markers = np.array(self.missing, stored.dtype if stored.dtype.kind == "f" else np.float64)
        return np.isin(stored, markers)

    def unpack(self, stored: np.ndarray) -> np.ndarray:
        values = stored.view(stored.dtype.str.replace("i", "u")) if self.is_unsigned else stored
        if self.scale_factor is not None:
            values = values.astype(np.float64) * self.scale_factor
        if self.add_offset is not None:
            values = values.astype(np.float64) + self.add_offset
        return values


def _numbers(attributes: dict[str, object], name: str) -> list[float]:
    value = attributes.get(name)
    if value is None:
        return []
    try:
        if name == "_FillValue" and isinstance(value, str) and value.endswith("="):  # as xarray spells a float
            return list(struct.unpack("<d", base64.b64decode(value)))
        return np.array(value, np.float64).ravel().tolist()
    except (ValueError, TypeError, struct.error):
        raise ValueError(f"its attribute {name} is {value!r}, which is no number") from None


def _number(attributes: dict[str, object], name: str) -> float | None:
    values = _numbers(attributes, name)
    if len(values) > 1:
        raise ValueError(f"its attribute {name} must be one number, and is {len(values)}")
    return values[0] if values else None
