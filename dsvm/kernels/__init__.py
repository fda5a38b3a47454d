"""Kernels, and the back ends that compute with them."""

from dsvm.kernels.fisher import Fisher
from dsvm.kernels.kernel import Formula
from dsvm.kernels.maps import FeatureMap
from dsvm.kernels.mercer import MercerCheck, check_mercer
from dsvm.kernels.spectrum import Spectrum

__all__ = ["FeatureMap", "Fisher", "Formula", "MercerCheck", "Spectrum", "check_mercer"]
