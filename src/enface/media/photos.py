"""Any photo a user has, as upright 8-bit RGB."""

import io
import os
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageCms, ImageOps, PngImagePlugin, UnidentifiedImageError

from enface.arrays import Pixels
from enface.errors import EnfaceError, PhotoError, TooLargeError, explain
from enface.extras import needs_extra
from enface.files import replacing

Photo = str | os.PathLike[str] | bytes | Image.Image | np.ndarray

MAX_PIXELS = 80_000_000
# Pillow opens more, but some of its other readers run outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "JPEG2000")
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
_MARK = "Made by enface"
_TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 1_000_000} megapixels"


class Upload(bytes):
    """A file's bytes, with its name for messages."""

    name: str

    def __new__(cls, content: bytes, name: str) -> "Upload":
        upload = super().__new__(cls, content)
        upload.name = name
        return upload


def name_of(photo: Photo) -> str:
    """How messages refer to a photo."""
    if isinstance(photo, Upload):
        return photo.name
    return os.fspath(photo) if isinstance(photo, str | os.PathLike) else f"<{type(photo).__name__}>"


def read_photo(photo: Photo) -> Pixels:
    """(height, width, 3) RGB, turned as its EXIF tag says, with transparency on white."""
    try:
        if isinstance(photo, np.ndarray):
            return _to_rgb(_array_to_image(photo))
        if isinstance(photo, Image.Image):
            return _to_rgb(photo)
        with io.BytesIO(photo) if isinstance(photo, bytes) else Path(photo).open("rb") as file:
            header = file.read(12)
            if not header:
                raise ValueError("the file is empty")
            formats = (*_FORMATS, _heic_format()) if header[4:] in _HEIC_BRANDS else _FORMATS
            with Image.open(file, formats=formats) as image:
                return _to_rgb(image)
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
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


@cache
def _heic_format() -> str:
    with needs_extra("heic"):
        import pillow_heif
    pillow_heif.register_heif_opener()
    return "HEIF"


def _array_to_image(array: np.ndarray) -> Image.Image:
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in [(), (3,), (4,)]:
        raise ValueError(f"expected uint8 RGB of shape (height, width, 3), got {array.dtype} {array.shape}")
    return Image.fromarray(array)


def _to_rgb(image: Image.Image) -> Pixels:
    check_size(image.width, image.height)
    if image.width * image.height == 0:
        raise ValueError("the picture has no pixels")
    image.load()
    if image.getexif().get(0x0112, 1) != 1:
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
    except (ImageCms.PyCMSError, OSError):
        return image  # Editors leave an RGB profile in a converted file; it says nothing about these inks.
