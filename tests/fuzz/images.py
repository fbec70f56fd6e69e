"""Test cases for PNG, PPM, EXIF and view filenames."""

import io
import struct
import zlib
from itertools import product
from pathlib import Path
from random import Random

import numpy as np
from PIL import ExifTags, Image, ImageCms

import viewfill
from fuzz.mutation import (
    INTEGERS,
    Case,
    choose_mutation_count,
    encode_text,
    mutate_bytes,
    mutate_text,
)

WIDTH, HEIGHT = 6, 4
OUTPUT_SUFFIXES = [".png", ".jpg", ".tif", ".webp"]
XMP = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="6"
exif:PixelXDimension="6"><tiff:ImageLength>4</tiff:ImageLength></rdf:Description></x:xmpmeta>"""
ICC_PROFILE = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
ICC_PROFILE[24:36] = bytes(12)  # the creation time, which would make cases irreproducible
# Color type: (samples per pixel, bit depths).
PNG_TYPES = {
    0: (1, [1, 2, 4, 8, 16]),
    2: (3, [8, 16]),
    3: (1, [1, 4, 8]),
    4: (2, [8]),
    6: (4, [16]),
}
FILENAME_PATTERNS = [
    *["view_{row:02}_{column:02}.png", "{row}_{column}.png", "{row}{column}.png", "{index}.png"],
    *["r{row}c{column}.PNG", "x{column}_y{row}.png", "{column:03}_{row:03}.ppm"],
    *["out_{row:02}_{column:02}_-8{row}.5_9{column}.25_.png", "input_Cam{index:03}.png"],
    *["IMG_{index:04}.png", "2024-05-06 {row}_{column} (1).png", "scene_{row}_{column}_x2.png"],
]


def encode_image(pixels: np.ndarray, image_format: str, **options: object) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, image_format, **options)
    return file.getvalue()


def generate_pixels(rng: Random, *shape: int) -> np.ndarray:
    return np.frombuffer(rng.randbytes(np.prod(shape)), np.uint8).reshape(shape)


def generate_exif(rng: Random) -> bytes:
    """Return a TIFF header and directories, with sub-directories, in either byte order."""
    tags = Image.Exif()
    tags.endian = rng.choice("<>")
    tags.update({256: WIDTH, 257: HEIGHT, 271: "Camera", 274: rng.randint(1, 8), 282: 72.0})
    tags.update({283: 72.0, 296: 2})
    tags[ExifTags.IFD.Exif] = {37500: b"maker note", 40961: 1, 40962: WIDTH, 40963: HEIGHT}
    tags[ExifTags.IFD.GPSInfo] = {1: "N", 2: (1.0, 2.0, 3.0)}
    return tags.tobytes().removeprefix(b"Exif\0\0")


def generate_png_case(rng: Random) -> Case:
    """Mutate chunks before compression and checksums, so that decoding gets past both."""
    color_type = rng.choice(list(PNG_TYPES))
    sample_count, depths = PNG_TYPES[color_type]
    bit_depth = rng.choice(depths)
    header = [WIDTH, HEIGHT, bit_depth, color_type, 0, 0, 0]
    if rng.random() < 0.3:
        for index in rng.sample(range(len(header)), rng.randint(1, 2)):
            header[index] = rng.choice(INTEGERS) % (2**32 if index < 2 else 256)
    row_size = -(-WIDTH * sample_count * bit_depth // 8)
    rows = b"".join(bytes([rng.randrange(5)]) + rng.randbytes(row_size) for _ in range(HEIGHT))
    # Each chunk is [name, uncompressed contents, contents to be compressed].
    optional = [
        [b"tRNS", bytes(6 if color_type == 2 else 2), b""],
        [b"iCCP", b"sRGB\0\0", bytes(ICC_PROFILE)],
        [b"eXIf", generate_exif(rng), b""],
        [b"pHYs", struct.pack(">IIB", 2835, 2835, 1), b""],
        [b"gAMA", struct.pack(">I", 45455), b""],
        [b"cHRM", struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000), b""],
        [b"sRGB", b"\0", b""],
        [b"cICP", bytes([9, 16, 0, 1]), b""],
        [b"acTL", struct.pack(">II", 1, 0), b""],
        [b"tEXt", b"Comment\0text", b""],
        [b"zTXt", b"Raw profile type exif\0\0", b"\nexif\n8\n4d4d002a00000008\n"],
        [b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + XMP, b""],
        [b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0", XMP],
    ]
    chunks = [[b"IHDR", struct.pack(">IIBBBBB", *header), b""]]
    chunks += [[b"PLTE", rng.randbytes(3 * 2**bit_depth), b""]] if color_type == 3 else []
    chunks += [*rng.sample(optional, 3), [b"IDAT", b"", rows], [b"IEND", b"", b""]]
    for _ in range(choose_mutation_count(rng)):
        chunk, operation = rng.choice(chunks), rng.random()
        if operation < 0.1:
            chunks.remove(chunk)
        elif operation < 0.2:
            chunks.insert(rng.randrange(len(chunks)), list(chunk))
        else:
            index = rng.choice([1, 2]) if chunk[2] else 1
            chunk[index] = mutate_bytes(rng, chunk[index])
    data = b"\x89PNG\r\n\x1a\n"
    for name, uncompressed, compressed in chunks:
        body = name + uncompressed + (compressed and zlib.compress(compressed))
        data += (len(body) - 4).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)
    if rng.random() < 0.15:
        data = mutate_bytes(rng, data)
    return Case({"input.png": data}, {"suffix": rng.choice(OUTPUT_SUFFIXES)})


def generate_ppm_case(rng: Random) -> Case:
    magic_number, max_value = rng.choice([2, 3, 5, 6]), rng.choice([1, 255, 1023, 65535])
    width, height = rng.choices(INTEGERS, k=2) if rng.random() < 0.2 else (WIDTH, HEIGHT)
    samples = [
        rng.randint(0, max_value) for _ in range(WIDTH * HEIGHT * (1 if magic_number % 3 else 3))
    ]
    header, body = f"P{magic_number}\n# comment\n{width} {height}\n{max_value}\n", b""
    if magic_number < 5:
        header += " ".join(map(str, samples))
    else:
        body = np.array(samples, ">u2" if max_value > 255 else "u1").tobytes()
    for _ in range(choose_mutation_count(rng) - 1):
        header = mutate_text(rng, header)
    data = encode_text(header) + body
    if rng.random() < 0.5:
        data = mutate_bytes(rng, data)
    return Case({"input.ppm": data}, {"suffix": ".ppm"})


def generate_exif_case(rng: Random) -> Case:
    """Put mutated EXIF and XMP in a valid JPEG, PNG or WebP file."""
    exif, xmp = generate_exif(rng), XMP
    for _ in range(choose_mutation_count(rng)):
        exif = mutate_bytes(rng, exif)[:60_000]
    if rng.random() < 0.3:
        xmp = encode_text(mutate_text(rng, XMP.decode()))
    suffix, image_format = rng.choice([(".jpg", "JPEG"), (".png", "PNG"), (".webp", "WEBP")])
    pixels = generate_pixels(rng, HEIGHT, WIDTH, 3)
    data = encode_image(pixels, image_format, exif=b"Exif\0\0" + exif, xmp=xmp)
    return Case({f"input{suffix}": data}, {"suffix": rng.choice(OUTPUT_SUFFIXES)})


def convert_image(directory: Path, suffix: str) -> None:
    """Read, upscale and write the one image in `directory`, which parses its metadata twice."""
    [path] = directory.iterdir()
    image = viewfill.upscale(viewfill.read_picture(path), scale=2, model="bicubic", threads=1)
    viewfill.write(image, directory / f"output{suffix}")


def generate_names_case(rng: Random) -> Case:
    """Return a directory of valid views with mutated filenames, or one image named as a quilt."""
    pattern, first = rng.choice(FILENAME_PATTERNS), rng.randint(0, 1)
    grid = rng.choice([(1, 2), (1, 4), (2, 2), (2, 3), (3, 3)])
    positions = product(*(range(first, first + count) for count in grid))
    names = [pattern.format(index=i, row=r, column=c) for i, (r, c) in enumerate(positions)]
    if is_single_image := rng.random() < 0.15:
        names = [rng.choice(["cat_qs3x2a0.75.png", "cat_qs4x4.png", "cat_eslf.png"])]
    for _ in range(choose_mutation_count(rng)):
        index, operation = rng.randrange(len(names)), rng.random()
        if operation < 0.1 and len(names) > 1:
            del names[index]
        elif operation < 0.3:
            names.append(mutate_text(rng, names[index]))
        elif operation < 0.6:  # the same mutation in every name
            seed = rng.random()
            names = [mutate_text(Random(seed), name) for name in names]
        else:
            names[index] = mutate_text(rng, names[index])
    names = [name if name.strip(".") and len(encode_text(name)) < 256 else "a" for name in names]
    texture = generate_pixels(rng, 28, 28 + len(names))
    files = {name: encode_image(texture[:, i : i + 28], "PNG") for i, name in enumerate(names)}
    options = {"name": names[0] if is_single_image else ".", "grid": rng.choice([None, None, grid])}
    return Case(files, options)


def read_light_field(directory: Path, name: str, grid: tuple[int, int] | None) -> None:
    viewfill.read(directory / name, grid=grid)
