"""Photos as people have them give the clean photo's result, or an error that names them."""

import io

import numpy as np
import pytest
from conftest import png_claiming, save
from PIL import Image, ImageOps

import enface
from enface.geometry import warp
from enface.media.folders import find_media
from enface.media.photos import open_picture, read_photo

STORED_AS = {
    2: Image.FLIP_LEFT_RIGHT,
    3: Image.ROTATE_180,
    4: Image.FLIP_TOP_BOTTOM,
    5: Image.TRANSPOSE,
    6: Image.ROTATE_90,
    7: Image.TRANSVERSE,
    8: Image.ROTATE_270,
}


@pytest.fixture
def photo(heads):
    return heads["grace"].crop((10, 0, 240, 256))


def difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_every_exif_orientation_comes_out_upright(photo, tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(
        photo.transpose(STORED_AS[orientation]),
        tmp_path / f"turned{suffix}",
        exif=exif,
        **({} if suffix == ".tif" else {"quality": 95}),
    )
    assert difference(read_photo(path), photo) < 3
    assert difference(read_photo(Image.open(path)), photo) < 3


@pytest.mark.parametrize(
    ("name", "mode", "saved_as"),
    [
        ("a.jpg", "CMYK", None),
        ("a.tif", "CMYK", None),
        ("a.png", "RGBA", None),
        ("a.png", "P", None),
        ("a.gif", "P", None),
        ("a.webp", "RGB", None),
        ("a.bmp", "RGB", None),
        ("a.heic", "RGB", "HEIF"),
        ("A.JPEG", "RGB", "JPEG"),
        ("really a png.jpg", "RGB", "PNG"),
        ("really heic.jpg", "RGB", "HEIF"),
        ("Zoë 写真.png", "RGB", None),
    ],
)
def test_colour_formats_give_the_clean_embedding(model, photo, tmp_path, name, mode, saved_as):
    if saved_as == "HEIF":
        pytest.importorskip("pillow_heif").register_heif_opener()
    converted = photo.quantize(256) if mode == "P" else photo.convert(mode)
    path = save(converted, tmp_path / name, format=saved_as)
    assert difference(read_photo(path), photo) < 5
    assert model.embed(path) @ model.embed(photo) > 0.9


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
@pytest.mark.parametrize("depth", [8, 16])
def test_grey_of_any_depth_reads_alike(photo, tmp_path, name, depth):
    grey = np.asarray(ImageOps.grayscale(photo))
    path = save(grey if depth == 8 else grey.astype(np.uint16) * 257, tmp_path / name)
    assert np.array_equal(read_photo(path), np.dstack([grey] * 3))


def test_what_transparency_hides_stays_hidden():
    assert (read_photo(Image.new("RGBA", (4, 4), (200, 0, 0, 0))) == 255).all()


def test_a_50_megapixel_photo_gives_the_small_one_s_result(model, photo, tmp_path):
    path = save(photo.resize((230 * 29, 256 * 29), Image.BILINEAR), tmp_path / "large.jpg")
    (scan,) = model.scan(path, "embed")
    assert scan.main.signature @ model.embed(photo) > 0.93
    assert np.allclose(scan.main.face.landmarks / 29, model.detect(photo)[0].landmarks, atol=4)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"notes about a photo", "not a picture"),
        (png_claiming(9000, 9000), "80 megapixels"),
        (png_claiming(10000, 10000), "80 megapixels"),
        (png_claiming(60000, 60000), "80 megapixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(enface.PhotoError, match=f"bad.jpg: .*{cause}"):
        read_photo(tmp_path / "bad.jpg")


@pytest.mark.parametrize("saved_as", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM"])
@pytest.mark.filterwarnings("ignore")
def test_a_truncated_file_is_an_error_wherever_it_was_cut(photo, saved_as):
    buffer = io.BytesIO()
    photo.save(buffer, saved_as)
    for length in (5, 20, 100, buffer.tell() // 2):
        with pytest.raises(enface.PhotoError):
            read_photo(buffer.getvalue()[:length])


def test_float_arrays_are_refused_rather_than_guessed():
    with pytest.raises(enface.PhotoError, match="expected uint8"):
        read_photo(np.zeros((8, 8, 3)))


def test_folders_give_their_photos_once_and_pass_over_strays(tmp_path):
    for name in (
        "b.JPG",
        "sub/a.png",
        "clip.MOV",
        "notes.txt",
        "._b.JPG",
        ".hidden/c.jpg",
        "__MACOSX/d.jpg",
        "Thumbs.db",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    found = find_media([tmp_path, tmp_path / "b.JPG"])
    assert [photo.relative.as_posix() for photo in found] == ["b.JPG", "clip.MOV", "sub/a.png"]


@pytest.mark.parametrize("orientation", [1, *STORED_AS])
def test_a_reduced_jpeg_lines_up_with_the_whole_one(tmp_path, orientation):
    noise = np.random.default_rng(0).integers(256, size=(80, 84, 3), dtype=np.uint8)
    upright, exif = Image.fromarray(noise).resize((2701, 2565), Image.BICUBIC), Image.Exif()
    exif[0x0112] = orientation
    path = save(
        upright.transpose(STORED_AS[orientation]) if orientation > 1 else upright,
        tmp_path / "a.jpg",
        exif=exif,
        quality=95,
    )
    picture, whole = open_picture(path), read_photo(path)
    assert (picture.width, picture.height) == upright.size
    for scale in (0.25, 0.5, 1.0):
        matrix = np.array([[scale, 0, -100], [0, scale, -200]])
        assert difference(picture.warped(matrix, 64), warp(whole, matrix, 64)) < 1.5


def test_a_face_in_a_large_photo_is_the_same_however_it_is_asked_for(model, heads, tmp_path):
    canvas = Image.new("RGB", (3000, 2600), "grey")
    canvas.paste(heads["grace"].resize((1200, 1200)), (900, 700))
    canvas.paste(heads["eileen"].resize((64, 64)), (730, 2270))
    path = save(canvas, tmp_path / "large.jpg", quality=92)
    main, small = next(model.scan(path, "embed", face=None)).sightings
    assert np.allclose(main.signature, model.embed(path), atol=1e-5)
    assert np.allclose(main.signature, enface.load(threads=1).embed(path), atol=1e-5)
    assert main.signature @ model.embed(read_photo(path)) > 0.93
    assert small.signature @ model.embed(heads["eileen"]) > 0.4
