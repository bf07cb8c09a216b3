"""Any photo a user has, as upright 8-bit RGB."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageCms, ImageOps, JpegImagePlugin, PngImagePlugin, UnidentifiedImageError

from enface.arrays import Pixels
from enface.errors import EnfaceError, PhotoError, TooLargeError, explain
from enface.extras import needs_extra
from enface.files import replacing
from enface.media.pictures import Level, Picture

Photo = str | os.PathLike[str] | bytes | Image.Image | np.ndarray

MAX_PIXELS = 80_000_000
# Pillow opens more, but some of its other readers run outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "JPEG2000")
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
_LEAST_REDUCED_SIDE = 640
_MARK = "Made by enface"
_TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 1_000_000} megapixels"


class Upload(bytes):
    """A file's bytes, with its name for messages."""

    name: str

    def __new__(cls, content: bytes, name: str) -> Upload:
        upload = super().__new__(cls, content)
        upload.name = name
        return upload

    def __getnewargs__(self) -> tuple[bytes, str]:  # type: ignore[override]
        return bytes(self), self.name


def name_of(photo: Photo) -> str:
    """How messages refer to a photo."""
    if isinstance(photo, Upload):
        return photo.name
    return os.fspath(photo) if isinstance(photo, str | os.PathLike) else f"<{type(photo).__name__}>"


def read_photo(photo: Photo) -> Pixels:
    """(height, width, 3) RGB, turned as its EXIF tag says, with transparency on white."""
    with _opened(photo) as image:
        return image if isinstance(image, np.ndarray) else _to_rgb(image)


def open_picture(photo: Photo) -> Picture:
    """Like `read_photo`, but a large JPEG is decoded at a half, a quarter or an eighth for as long as that will do."""
    with _opened(photo) as image:
        if isinstance(image, np.ndarray):
            return Picture.of(image)
        step = next((step for step in (8, 4, 2) if min(image.size) >= step * _LEAST_REDUCED_SIDE), 1)
        if step == 1 or image is photo or not isinstance(image, JpegImagePlugin.JpegImageFile) or not image.fp:
            return Picture.of(_to_rgb(image))
        image.fp.seek(0)
        content = Upload(image.fp.read(), name_of(photo))
        sideways = _orientation(image) in (5, 6, 7, 8)
        size = (image.height, image.width) if sideways else image.size
    decode = partial(_reduced, content, size)
    return Picture(decode(step), size, decode)


def _reduced(jpeg: bytes, size: tuple[int, int], step: int) -> Level:
    with _opened(jpeg) as image:
        assert isinstance(image, Image.Image)
        image.draft(None, (image.width // step, image.height // step))
        orientation, pixels = _orientation(image), _to_rgb(image)
    # The last row and column can overhang the photo, and turning may bring them first.
    left = size[0] - step * pixels.shape[1] if orientation in (2, 3, 6, 7) else 0
    top = size[1] - step * pixels.shape[0] if orientation in (3, 4, 7, 8) else 0
    return Level(pixels, step, (left, top))


@contextmanager
def _opened(photo: Photo) -> Iterator[Image.Image | Pixels]:
    """A picture of a checked size, not yet decoded. Whatever goes wrong in the block becomes a PhotoError."""
    try:
        with ExitStack() as files:
            if isinstance(photo, np.ndarray | Image.Image):
                image = _checked_array(photo) if isinstance(photo, np.ndarray) else photo
            else:
                file = io.BytesIO(photo) if isinstance(photo, bytes) else files.enter_context(Path(photo).open("rb"))
                if not (header := file.read(12)):
                    raise ValueError("the file is empty")
                formats = (*_FORMATS, _heic_format()) if header[4:] in _HEIC_BRANDS else _FORMATS
                image = files.enter_context(Image.open(file, formats=formats))
            width, height = image.shape[1::-1] if isinstance(image, np.ndarray) else image.size
            check_size(width, height)
            if width * height == 0:
                raise ValueError("the picture has no pixels")
            yield image
    except UnidentifiedImageError as error:
        raise PhotoError(f"{name_of(photo)}: not a picture in a format that enface reads") from error
    except TooLargeError as error:
        raise TooLargeError(f"{name_of(photo)}: {error}") from error
    except Image.DecompressionBombError as error:
        raise TooLargeError(f"{name_of(photo)}: {_TOO_LARGE}") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, EnfaceError) as error:
        raise PhotoError(f"{name_of(photo)}: {explain(error)}") from error


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise TooLargeError(f"{width} x {height} is {_TOO_LARGE}")


def write_picture(path: Path, pixels: Pixels) -> None:
    """Save (height, width, 3) RGB as PNG or JPEG, by the extension, marked as enface's work."""
    text = PngImagePlugin.PngInfo()
    text.add_text("comment", _MARK)
    with replacing(path, durable=False) as scratch:
        Image.fromarray(pixels).save(scratch, compress_level=1, quality=92, pnginfo=text, comment=_MARK)


def to_png(pixels: Pixels) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()


def to_jpeg(pixels: Pixels, quality: int) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def made_by_enface(path: Path) -> bool:
    """Whether `write_picture` wrote this file, so that it is safe to replace."""
    try:
        with Image.open(path, formats=("PNG", "JPEG")) as image:
            return image.info.get("comment") in (_MARK, _MARK.encode())
    except OSError, ValueError, Image.DecompressionBombError:
        return False


@cache
def _heic_format() -> str:
    with needs_extra("heic"):
        import pillow_heif
    pillow_heif.register_heif_opener()
    return "HEIF"


def _checked_array(array: np.ndarray) -> Image.Image | Pixels:
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in [(), (3,), (4,)]:
        raise ValueError(f"expected uint8 RGB of shape (height, width, 3), got {array.dtype} {array.shape}")
    return np.ascontiguousarray(array) if array.shape[2:] == (3,) else Image.fromarray(array)


def _orientation(image: Image.Image) -> int:
    return image.getexif().get(0x0112, 1)


def _to_rgb(image: Image.Image) -> Pixels:
    image.load()
    if _orientation(image) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _deep_grey_to_8_bits(image)
    elif image.mode in ("CMYK", "LAB") and image.info.get("icc_profile"):
        image = _through_profile(image)
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _deep_grey_to_8_bits(image: Image.Image) -> Image.Image:
    # Pillow's own conversion clips at 255. Cameras store 8 to 16 bits, or 0..1, in these modes.
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    peak = float(values.max())
    white = next((top for top in (1, 255, 1023, 4095, 65535) if peak <= top), peak)
    return Image.fromarray((values.clip(0) * (255 / white) + 0.5).astype(np.uint8))


def _through_profile(image: Image.Image) -> Image.Image:
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
        return ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), image.mode, "RGB").apply(image)
    except ImageCms.PyCMSError, OSError:
        return image  # Editors leave an RGB profile in a converted file; it says nothing about these inks.
