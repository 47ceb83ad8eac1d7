"""Image compression by a 16-2-16 network, to a file and back."""

import io
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

import jdbn
from bench.harness import Row, installed, rmse, study

SIDE, CODES, BITS = 4, 2, 6


class Coded(NamedTuple):
    """An image whose blocks are about `codes @ w + b`."""

    codes: np.ndarray
    w: np.ndarray
    b: np.ndarray


def to_blocks(image: np.ndarray) -> np.ndarray:
    """A row of pixels for each block."""
    tiles = image.reshape(len(image) // SIDE, SIDE, -1, SIDE).swapaxes(1, 2)
    return tiles.reshape(-1, SIDE**2).astype(np.float32)


def by_network(seed: int, blocks: np.ndarray, steps: int) -> Coded:
    """The hidden activations of an autoencoder trained by `LM`, and its output layer."""
    plain = {"skip": False, "gate": False, "robust": False}
    config = jdbn.DBN((CODES,), None, jdbn.LM(steps=steps), initial=jdbn.FanIn(0.3, 0.0), **plain)
    model, _ = jdbn.fit(jax.random.key(seed), blocks, blocks, config, validation=False)
    head, pixels = model.network.params[-1], model.targets
    parts = jdbn.features(model, blocks), head.w * pixels.scale, pixels.undo(head.b)
    return Coded(*(np.asarray(part, float) for part in parts))


def by_pca(blocks: np.ndarray) -> Coded:
    """The leading principal components."""
    mean = blocks.mean(0, dtype=float)
    axes = np.linalg.svd(blocks - mean, full_matrices=False).Vh[:CODES]
    return Coded((blocks - mean) @ axes.T, axes, mean)


def write(path: Path, shape: tuple[int, ...], coded: Coded) -> None:
    """Store the shape, a float32 decoder, and each code in `BITS` bits."""
    # Even levels suit codes along the decoder's own axes, where their errors do not add up.
    left, sizes, axes = np.linalg.svd(coded.w, full_matrices=False)
    mixed = coded.codes @ (left * sizes)
    turn = np.linalg.eigh(np.cov(mixed.T)).eigenvectors
    codes, w = mixed @ turn, turn.T @ axes
    low, step = codes.min(0), np.ptp(codes, axis=0) / (2**BITS - 1)
    levels = np.round((codes - low) / step).astype(np.uint8)
    decoder = np.vstack([step[:, None] * w, low @ w + coded.b])
    bits = np.unpackbits(levels.reshape(-1, 1), axis=1)[:, -BITS:]
    parts = np.array(shape, "<u2"), decoder.astype("<f4"), np.packbits(bits)
    path.write_bytes(b"".join(part.tobytes() for part in parts))


def read(path: Path) -> np.ndarray:
    """The image, from the file alone."""
    with path.open("rb") as file:
        height, width = np.fromfile(file, "<u2", 2).tolist()
        decoder = np.fromfile(file, "<f4", (CODES + 1) * SIDE**2).reshape(CODES + 1, -1)
        bits = np.unpackbits(
            np.fromfile(file, np.uint8), count=height * width // SIDE**2 * CODES * BITS
        )
    levels = bits.reshape(-1, CODES, BITS) @ 2 ** np.arange(BITS)[::-1]
    tiles = (levels @ decoder[:-1] + decoder[-1]).reshape(height // SIDE, -1, SIDE, SIDE)
    return tiles.swapaxes(1, 2).reshape(height, width).clip(0, 255)


def round_trip(image: np.ndarray, coded: Coded) -> tuple[np.ndarray, int]:
    """The image as it is read back, and the file's size in bytes."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "image"
        write(path, image.shape, coded)
        return read(path), path.stat().st_size


def jpeg(image: np.ndarray, most: int) -> tuple[np.ndarray, int]:
    """The same for the best JPEG of at most `most` bytes."""
    from PIL import Image

    for quality in range(95, 0, -1):
        file = io.BytesIO()
        Image.fromarray(image).save(file, "JPEG", quality=quality, optimize=True)
        if file.tell() <= most:
            break
    return np.asarray(Image.open(file)), len(file.getvalue())


def report(name: str, image: np.ndarray, trips: list[tuple[np.ndarray, int]]) -> Row:
    """The median and range of the peak signal-to-noise ratio, and the true bits a pixel."""
    psnr = [20 * np.log10(255 / rmse(rebuilt, image)) for rebuilt, _ in trips]
    return {
        "Method": name,
        "PSNR, dB": f"{np.median(psnr):.2f}",
        "Range": f"{min(psnr):.2f} to {max(psnr):.2f}" if len(trips) > 1 else "",
        "Bits a pixel": f"{8 * trips[0][1] / image.size:.3f}",
    }


@study
def compression(quick: bool) -> Iterator[Row]:
    """Compress scikit-image's `camera` in 4x4 blocks to two codes of 6 bits, over 5 seeds.

    The codes are turned to their principal axes and written with the decoder, and the image is
    rebuilt from that file alone. PCA uses the same format. JPEG has the highest quality that fits
    in the same size.
    """
    if not installed("skimage"):
        return
    from skimage.data import camera

    image = camera()[::4, ::4] if quick else camera()
    blocks = to_blocks(image)
    trips = [round_trip(image, by_network(s, blocks, 30)) for s in range(1 if quick else 5)]
    yield report("16-2-16 by `LM`", image, trips)
    yield report("PCA", image, [round_trip(image, by_pca(blocks))])
    yield report("JPEG", image, [jpeg(image, trips[0][1])])
