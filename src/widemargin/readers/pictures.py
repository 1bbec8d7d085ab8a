"""Decode rows that are pictures."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats

MOST_PIXELS = 80_000_000
WORKING_SIDE = 280  # larger pictures are reduced to about this


@dataclass(frozen=True)
class Pictures:
    """Each row is a picture: a file, its bytes, or an array of grey values."""

    sources: Sequence[Path | bytes | NDArray[Any]] | NDArray[Any]
    names: pa.ChunkedArray | None = None
    labels: pa.ChunkedArray | None = None
    first_row: int = 0
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.sources)

    def grey(self, row: int) -> Floats:
        """Decode one picture to upright grey values."""
        source = self.sources[row]
        if isinstance(source, np.ndarray):
            return source
        try:
            return _decode(io.BytesIO(source) if isinstance(source, bytes) else source)
        except Exception as error:  # damage can surface as nearly any kind of error
            name = source if isinstance(source, Path) else f"Row {self.first_row + row + 1}"
            if isinstance(error, OverflowError):
                raise ValueError(f"{name} {error}.") from None
            raise ValueError(f"{name} is not a whole PNG or JPEG picture.") from None


def _decode(file: Any) -> Floats:
    from PIL import Image, ImageOps

    too_large = OverflowError(f"has more than {MOST_PIXELS:,} pixels")
    try:
        opened = Image.open(file, formats=("PNG", "JPEG"))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise too_large from None
    with opened:
        if opened.width * opened.height > MOST_PIXELS:
            raise too_large
        opened.draft("L", (2 * WORKING_SIDE, 2 * WORKING_SIDE))
        image = ImageOps.exif_transpose(opened)
    if image.has_transparency_data:  # the ink may be of any shade, so the paper is its opposite
        shades, alpha = image.convert("RGBA").convert("LA").split()
        seen = np.asarray(shades)[np.asarray(alpha) > 127]
        bright_ink = seen.size < image.width * image.height / 2 and seen.sum() > 127 * seen.size
        image = Image.composite(shades, Image.new("L", image.size, 0 if bright_ink else 255), alpha)
    return np.asarray(image.convert("F").reduce(max(1, max(image.size) // WORKING_SIDE)))
