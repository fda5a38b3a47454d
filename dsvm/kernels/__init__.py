"""Kernel definitions, the tile product and pruning."""

from dsvm.kernels.fisher import Fisher
from dsvm.kernels.maps import FeatureMap
from dsvm.kernels.mercer import MercerCheck, check_mercer
from dsvm.kernels.spectrum import Spectrum

__all__ = ["FeatureMap", "Fisher", "MercerCheck", "Spectrum", "check_mercer"]
