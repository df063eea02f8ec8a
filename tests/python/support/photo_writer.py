"""Small photos of every kind that the command reads. Those that Pillow cannot write are put together here."""

import io
import struct
import zlib

import numpy as np
from PIL import Image, PngImagePlugin

# Odd sizes leave a part of each line's last byte or word unused. Pillow interlaces a GIF only from 16 pixels on.
HEIGHT, WIDTH = 17, 19
WIDE_SAMPLES = np.random.default_rng(0).integers(0, 2**16, (HEIGHT, WIDTH, 4))
RGBA = np.uint8(WIDE_SAMPLES >> 8)
PALETTE = np.random.default_rng(1).integers(0, 256, (256, 3), np.uint8)


def saved(kind, mode="RGB", **options):
    Image.fromarray(RGBA).convert(mode).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def animated(kind, **options):
    return saved(kind, save_all=True, append_images=[Image.new("RGB", (WIDTH, HEIGHT), "red")], **options)


def packed(line, depth):
    """Big-endian samples of so many bits, in whole bytes."""
    return np.packbits(line.reshape(-1, 1) >> np.arange(depth)[::-1] & 1).tobytes()


def png_chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png(colour_type, depth, interlaced=False, before=b"", after=b""):
    samples = WIDE_SAMPLES[..., : {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[colour_type]] >> (16 - depth)
    adam7 = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2), (1, 2, 0, 1)]
    passes = [samples[top::down, left::across] for top, down, left, across in adam7] if interlaced else [samples]
    lines = b"".join(b"\0" + packed(line, depth) for part in passes for line in part)
    header = png_chunk(b"IHDR", struct.pack(">2I5B", WIDTH, HEIGHT, depth, colour_type, 0, 0, interlaced))
    palette = png_chunk(b"PLTE", PALETTE[: 2**depth].tobytes()) if colour_type == 3 else b""
    pixels = png_chunk(b"IDAT", zlib.compress(lines))
    return b"\x89PNG\r\n\x1a\n" + header + palette + before + pixels + after + png_chunk(b"IEND", b"")


def bmp(depth, header_size=40, masks=(), top_first=False):
    if depth <= 8:
        lines = [packed(line, depth) for line in WIDE_SAMPLES[..., 0] >> (16 - depth)]
        table = np.pad(PALETTE[: 2**depth], [(0, 0), (0, header_size > 12)]).tobytes()
    else:
        lines, table = [line.tobytes() for line in RGBA[..., : depth // 8]], b""
    if header_size == 12:
        header = struct.pack("<I4H", 12, WIDTH, HEIGHT, 1, depth)
    else:
        fields = header_size, WIDTH, -HEIGHT if top_first else HEIGHT, 1, depth, 3 if masks else 0
        header = struct.pack(f"<I2i2HI20x{len(masks)}I", *fields, *masks).ljust(header_size, b"\0")
    pixels = b"".join(line + bytes(-len(line) % 4) for line in lines)
    start = 14 + len(header) + len(table)
    return struct.pack("<2s3I", b"BM", start + len(pixels), 0, start) + header + table + pixels


def pnm_samples(kind, maximum):
    return WIDE_SAMPLES[..., : 3 if kind in (3, 6) else 1] * (maximum + 1) >> 16


def pnm(kind, maximum=1):
    samples = pnm_samples(kind, maximum)
    header = b"P%d\n# A comment\n%d\t%d\n" % (kind, WIDTH, HEIGHT) + (b"" if kind in (1, 4) else b"%d\n" % maximum)
    if kind <= 3:
        return header + (b"" if kind == 1 else b" ").join(b"%d" % sample for sample in samples.ravel()) + b"\n"
    return header + b"".join(packed(line, 1 if kind == 4 else 8 if maximum < 256 else 16) for line in samples)


def with_segment(jpeg, marker, data):
    """It goes before all the others."""
    return jpeg[:2] + struct.pack(">2BH", 0xFF, marker, len(data) + 2) + data + jpeg[2:]


def with_larger_screen(gif):
    return gif[:6] + struct.pack("<2H", WIDTH + 3, HEIGHT + 2) + gif[10:]


PNG_DEPTHS = {0: (1, 2, 4, 8, 16), 2: (8, 16), 3: (1, 2, 4, 8), 4: (8, 16), 6: (8, 16)}

PHOTOS = {
    **{f"jpeg {mode}": saved("JPEG", mode) for mode in ("L", "RGB", "CMYK")},
    "jpeg progressive": saved("JPEG", progressive=True),
    "jpeg with restarts": saved("JPEG", subsampling=1, restart_marker_blocks=1),
    "jpeg without colour transform": saved("JPEG", keep_rgb=True),
    "jpeg with stray bytes": saved("JPEG").replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
    **{f"png type {kind} of {depth} bits": png(kind, depth) for kind in PNG_DEPTHS for depth in PNG_DEPTHS[kind]},
    **{f"png type {kind} interlaced": png(kind, PNG_DEPTHS[kind][0], interlaced=True) for kind in PNG_DEPTHS},
    "png with a clear colour": png(3, 4, before=png_chunk(b"tRNS", bytes(5))),
    "png with gamma": png(2, 8, before=png_chunk(b"gAMA", struct.pack(">I", 100000))),
    "png animated": animated("PNG"),
    "webp lossy": saved("WEBP"),
    "webp lossy with alpha": saved("WEBP", "RGBA"),
    "webp lossless": saved("WEBP", "RGBA", lossless=True),
    "webp animated": animated("WEBP"),
    "gif": saved("GIF", interlace=False),
    "gif interlaced": saved("GIF", interlace=True),
    "gif animated": animated("GIF", comment="two frames"),
    "gif with a margin": with_larger_screen(saved("GIF", "P", transparency=7)),
    **{f"bmp of {depth} bits": bmp(depth) for depth in (1, 4, 8, 16, 24, 32)},
    "bmp from OS/2": bmp(4, header_size=12),
    "bmp from the top": bmp(24, top_first=True),
    "bmp 565": bmp(16, masks=(0xF800, 0x7E0, 0x1F)),
    "bmp version 5": bmp(32, header_size=124, masks=(0xFF, 0xFF00, 0xFF0000, 0xFF000000)),
    **{f"pnm P{kind}": pnm(kind) for kind in (1, 4)},
    **{f"pnm P{kind} to {top}": pnm(kind, top) for kind in (2, 3, 5, 6) for top in (63, 255, 256, 4095, 65535)},
}


def turned_photos(orientation):
    """Each has the orientation in another of the places that writers put it."""

    def exif_data(value=orientation, endian=">"):
        exif = Image.Exif()
        exif[0x0112], exif.endian = value, endian
        return exif.tobytes()

    def png_text(key, text):
        info = PngImagePlugin.PngInfo()
        info.add_itxt(key, text, zip=True)
        return saved("PNG", pnginfo=info)

    exif = exif_data()
    as_long = b"Exif\0\0" + struct.pack(">2sHIH2H3I", b"MM", 42, 8, 1, 0x0112, 4, 1, orientation, 0)
    xmp = f'<rdf:Description tiff:Orientation="{orientation}"/>'
    return {
        "jpeg": saved("JPEG", exif=exif),
        "jpeg little-endian": saved("JPEG", exif=exif_data(endian="<")),
        "jpeg with a 32-bit tag": saved("JPEG", exif=as_long),
        "jpeg after a comment": with_segment(saved("JPEG", exif=exif), 0xFE, b"hi"),
        "jpeg after other XMP": saved("JPEG", exif=exif, xmp=b'<rdf:Description tiff:Orientation="3"/>'),
        "jpeg after a like segment": with_segment(saved("JPEG", exif=exif), 0xE1, b"Other\0"),
        "jpeg XMP": saved("JPEG", xmp=xmp.encode()),
        "png": saved("PNG", exif=exif),
        "png after the pixels": png(2, 8, after=png_chunk(b"eXIf", exif[6:])),
        "png raw profile": png_text("Raw profile type exif", f"\nexif\n{len(exif):8}\n{exif.hex()}\n"),
        "png XMP": png_text("XML:com.adobe.xmp", f"<tiff:Orientation>{orientation}</tiff:Orientation>"),
        "webp": saved("WEBP", exif=exif),
        "webp XMP": saved("WEBP", xmp=xmp.encode()),
    }
