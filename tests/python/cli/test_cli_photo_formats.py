"""Photos give the pixels that Pillow gives, or are refused."""

import io
import json
import struct
from pathlib import Path

import numpy as np
import pytest
from photo_writer import HEIGHT, PHOTOS, WIDE_SAMPLES, WIDTH, bmp, png, png_chunk, pnm_samples, saved, turned_photos
from PIL import Image, ImageOps
from test_cli_photos import save_model, seen_by_model

RUN = ("run", "model.onnx", "--input", "photo")


def pillow_pixels(contents):
    return np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(contents))).convert("RGB"))


def pixels_of(cli, contents, shape):
    Path("photo").write_bytes(contents)
    save_model((1, *shape), np.uint8)
    return seen_by_model(cli, "photo").astype(int)


def run_folder(cli, files):
    """One process takes them all. Returns the JSON line of each."""
    Path("photos").mkdir()
    for number, contents in enumerate(files):
        Path(f"photos/{number:06}.png").write_bytes(contents)
    save_model((1, 2, 2, 3), np.uint8)
    result = cli.start("run", "model.onnx", "--input", "photos")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert (result.returncode, len(lines)) == (4, len(files)), result.stderr[-500:]
    return lines


@pytest.mark.filterwarnings("ignore:Palette images with Transparency")
@pytest.mark.parametrize("name", PHOTOS)
def test_every_kind_of_photo_gives_its_colours(cli, name):
    expected, words = pillow_pixels(PHOTOS[name]), name.split()
    # Pillow clips grey samples of over 8 bits, and does not scale them.
    if name == "png type 0 of 16 bits":
        expected = np.repeat(WIDE_SAMPLES[..., :1] >> 8, 3, -1)
    elif words[:2] in (["pnm", "P2"], ["pnm", "P5"]):
        expected = np.repeat(np.floor(pnm_samples(2, int(words[-1])) * 255 / int(words[-1]) + 0.5), 3, -1)
    rounds = words[0] == "jpeg" or name.endswith(("to 256", "565", "bmp of 16 bits"))
    np.testing.assert_allclose(pixels_of(cli, PHOTOS[name], expected.shape), expected, rtol=0, atol=int(rounds))


def test_a_large_16_bit_pgm_is_read(cli):
    levels = np.random.default_rng(0).integers(0, 256, (640, 640, 1))
    contents = b"P5 640 640 65535\n" + (levels * 257).astype(">u2").tobytes()
    np.testing.assert_array_equal(pixels_of(cli, contents, levels.shape), levels)


@pytest.mark.parametrize(
    ("place", "orientation"), [*((place, 6) for place in turned_photos(6)), *(("png", code) for code in range(10))]
)
def test_a_photo_is_turned_as_its_metadata_says(cli, place, orientation):
    contents = turned_photos(orientation)[place]
    expected = pillow_pixels(contents)
    assert expected.shape[:2] == ((WIDTH, HEIGHT) if 5 <= orientation <= 8 else (HEIGHT, WIDTH))
    np.testing.assert_allclose(pixels_of(cli, contents, expected.shape), expected, rtol=0, atol=1)


def test_a_photo_cut_anywhere_is_refused(cli):
    cuts = []
    for name, whole in PHOTOS.items():
        # As text, a PNM file that loses a part of its last number is still a valid one.
        end = max(whole.rfind(b" "), len(whole) - 2 if "P1" in name else 0) + 1
        end = end if name.startswith(("pnm P1", "pnm P2", "pnm P3")) else len(whole)
        cuts += [(name, whole[:length]) for length in {*range(0, end, 97), end - 2, end - 1}]
    lines = run_folder(cli, [contents for _, contents in cuts])
    assert [(name, len(cut)) for (name, cut), line in zip(cuts, lines, strict=True) if "error" not in line] == []


def test_a_jpeg_that_lacks_pixels_before_its_end_mark_is_refused(cli):
    save_model((1, 2, 2, 3))
    Path("photo").write_bytes(PHOTOS["jpeg RGB"][:-100] + b"\xff\xd9")
    cli.refuses(*RUN, saying=["photo: ", "JPEG", "premature end"])


def test_damaged_photos_are_read_or_refused(cli):
    rng = np.random.default_rng(0)
    files = []
    for whole in (*PHOTOS.values(), *turned_photos(6).values()):
        for _ in range(15):
            damaged = np.frombuffer(whole, np.uint8).copy()
            places = rng.integers(0, rng.choice([min(len(whole), 64), len(whole)]), rng.integers(1, 4))
            damaged[places] = rng.choice([0, 1, 0x7F, 0x80, 0xFF, rng.integers(256)], len(places))
            files.append(damaged.tobytes())
    refused = sum("error" in line for line in run_folder(cli, files))
    assert len(files) // 4 < refused < len(files)


def with_size(contents, offset, layout):
    size = struct.pack(layout, 20000, 20000)
    return contents[:offset] + size + contents[offset + len(size) :]


HUGE_PHOTOS = {
    "bmp": with_size(bmp(24), 18, "<2i"),
    "gif": with_size(PHOTOS["gif"], 6, "<2H"),
    "jpeg": with_size(PHOTOS["jpeg L"], PHOTOS["jpeg L"].index(b"\xff\xc0") + 5, ">2H"),
    "png": png(2, 8)[:8] + png_chunk(b"IHDR", struct.pack(">2I5B", 2**31 - 1, 1, 8, 2, 0, 0, 0)) + png(2, 8)[33:],
    "pnm": b"P5 4294967295 4294967295 255\n",
    "webp": with_size(PHOTOS["webp animated"], 24, "<HxHx"),
}


@pytest.mark.parametrize("kind", HUGE_PHOTOS)
def test_every_format_checks_the_limit_on_pixels(cli, kind):
    save_model((1, 2, 2, 3))
    Path("photo").write_bytes(HUGE_PHOTOS[kind])
    cli.refuses(*RUN, saying=["photo: ", "limit on images"])


@pytest.mark.parametrize(
    ("contents", "saying"),
    [
        (saved("TIFF"), "its format is TIFF"),
        (b"\0\0\0\x18ftypheic", "its format is HEIF"),
        (b"<!DOCTYPE html>\n", "begins with '<!DOCTYPE html>'"),
        (bmp(8)[:30] + b"\1" + bmp(8)[31:], "compressed"),
        (b"P5 1 1 63\n\x40", "a sample of 64"),
        (b"P5 1 1 0\n\0", "a maximum of 0"),
        (b"P3 1 1 255\n1 -2 3\n", "'-2 3"),
        (b"P5 0 1 255\n", "0x1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_photo_that_cannot_be_read_is_described(cli, contents, saying):
    save_model((1, 2, 2, 3))
    Path("photo.jpg").write_bytes(contents)
    cli.refuses("run", "model.onnx", "--input", "photo.jpg", saying=["photo.jpg: ", saying])
