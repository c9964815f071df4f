"""Recognises sparse and dense linear algebra, by the structure of its accesses, and makes library regions."""

from f2wse.analysis.idioms.search import Idioms

__all__ = ["Idioms"]
