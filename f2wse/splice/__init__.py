"""The front end's entry: finds the regions of a program and splices calls to them into its sources."""

from f2wse.splice.driver import offload
from f2wse.splice.result import FrontOptions, HostFile, Offload, Offloaded

__all__ = ["FrontOptions", "HostFile", "Offload", "Offloaded", "offload"]
