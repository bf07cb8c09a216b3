"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from enface.errors import EnfaceError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into the command that fixes it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise EnfaceError(
            f'{error.name} is not installed. In the enface folder, run: pip install ".[{extra}]"'
        ) from error
