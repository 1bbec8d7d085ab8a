"""Decode rows that are pictures."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats

if TYPE_CHECKING:  # Pillow is imported on first use, since most commands read no picture
    from PIL.Image import Image as Decoded

MOST_PIXELS = 80_000_000
WORKING_SIDE = 280  # larger pictures are reduced to about this


@dataclass(frozen=True)
class Pictures:
    """Each row is a picture: a file, its bytes, or an array of grey or RGB values."""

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
            return source.mean(axis=2) if source.ndim == 3 else source
        image = self._decode(row, "L", 2 * WORKING_SIDE)
        if image.has_transparency_data:
            image = _on_opposite_paper(image)
        return np.asarray(image.convert("F").reduce(max(1, max(image.size) // WORKING_SIDE)))

    def colour(self, row: int, side: int) -> Floats:
        """Decode one picture to an upright square of red, green and blue values from 0 to 1."""
        from PIL import Image

        source = self.sources[row]
        if not isinstance(source, np.ndarray):
            image = self._decode(row, "RGB", 2 * side)
        elif source.size == 0 or not np.isfinite(source).all():
            raise ValueError("A picture has no pixels, or one that is missing or not finite.")
        else:
            shares = source.dtype.kind in "bf" and source.max() <= 1
            image = Image.fromarray((source * (255.0 if shares else 1.0)).clip(0, 255).astype("B"))
        if image.mode.startswith("I"):  # of 16 bits, which Pillow would clip and not scale
            image = Image.fromarray((np.asarray(image) >> 8).astype("B"))
        elif image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        small = image.convert("RGB").resize((side, side), Image.Resampling.BILINEAR)
        return np.asarray(small, np.float32) / 255

    def _decode(self, row: int, mode: str, side: int) -> "Decoded":
        """Open a file, which a JPEG decoder may reduce as far as this side."""
        from PIL import Image, ImageOps

        source: Any = self.sources[row]
        name = source if isinstance(source, Path) else f"Row {self.first_row + row + 1}"
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        try:
            with Image.open(file, formats=("PNG", "JPEG")) as opened:
                if opened.width * opened.height > MOST_PIXELS:
                    raise Image.DecompressionBombError
                opened.draft(mode, (side, side))
                return ImageOps.exif_transpose(opened)
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            raise ValueError(f"{name} has more than {MOST_PIXELS:,} pixels.") from None
        except Exception:  # damage can surface as nearly any kind of error
            raise ValueError(f"{name} is not a whole PNG or JPEG picture.") from None


def _on_opposite_paper(image: "Decoded") -> "Decoded":
    """Fill a transparent background with black or white, whichever the ink is not."""
    from PIL import Image

    shades, alpha = image.convert("RGBA").convert("LA").split()
    seen = np.asarray(shades)[np.asarray(alpha) > 127]
    bright_ink = seen.size < image.width * image.height / 2 and seen.sum() > 127 * seen.size
    return Image.composite(shades, Image.new("L", image.size, 0 if bright_ink else 255), alpha)
