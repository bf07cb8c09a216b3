"""Frontal, neutral, evenly lit portraits from any face photo."""

from enface.errors import EnfaceError, NoFaceError, PackError, PhotoError
from enface.models.detector import Face
from enface.pipeline import Pipeline, Scan, load

__all__ = ["EnfaceError", "Face", "NoFaceError", "PackError", "PhotoError", "Pipeline", "Scan", "load"]
