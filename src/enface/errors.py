"""Errors that a user can act on. Each message names the input and the cause."""


class EnfaceError(Exception):
    """Base of every error that enface raises on purpose."""


class PhotoError(EnfaceError):
    """A photo or video cannot be read."""


class TooLargeError(PhotoError):
    """A photo has more pixels than the limit."""


class NoFaceError(EnfaceError):
    """A photo was read, but the face asked for is not in it."""


class PackError(EnfaceError):
    """A pack or model file is missing, damaged or unfit for the job."""


class GalleryError(EnfaceError):
    """A gallery cannot be opened or changed as asked. It is left as it was."""


class UnknownPersonError(GalleryError):
    """Nobody in the gallery has this name."""


class ConfigError(EnfaceError):
    """Options or training data are unusable."""


def explain(error: Exception) -> str:
    """The cause of a library's error on one line, without the file name that callers put first."""
    if isinstance(error, UnicodeDecodeError):
        return f"not {error.encoding.upper()} text; save the file as UTF-8"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error).strip().partition("\n")[0] or type(error).__name__
