"""Frontal, neutral, evenly lit portraits from any face photo, and recognition across pose and light."""

import gc

# Imports make many objects and no garbage. Collecting meanwhile would add a tenth to a command's start.
_was_collecting = gc.isenabled()
gc.disable()
try:
    from enface.api import Model, Verdict, load
    from enface.errors import ConfigError, EnfaceError, GalleryError, NoFaceError, PackError, PhotoError
    from enface.models.encoder import CropModel
    from enface.recognition.classifier import Classifier
    from enface.recognition.gallery import Gallery
    from enface.recognition.search import Identity
    from enface.scans import Face, Scan, Sighting
finally:
    if _was_collecting:
        gc.enable()

__all__ = [
    "Classifier",
    "ConfigError",
    "CropModel",
    "EnfaceError",
    "Face",
    "Gallery",
    "GalleryError",
    "Identity",
    "Model",
    "NoFaceError",
    "PackError",
    "PhotoError",
    "Scan",
    "Sighting",
    "Verdict",
    "load",
]
