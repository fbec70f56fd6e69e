"""`LightField` and its metadata. Readers and writers convert all other layouts."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from viewfill.core.arrays import convert_to_array, is_channels_last_batch
from viewfill.core.errors import InputError
from viewfill.core.grid import Grid, format_grid


@dataclass(frozen=True)
class Metadata:
    """The non-pixel data of an input file, which is copied to the output.

    Attributes:
        icc: The ICC color profile.
        exif: EXIF data, starting with `Exif` and two zero bytes. Its orientation is always 1.
        xmp: The XMP packet.
        dpi: Dots per inch, (horizontal, vertical).
        blocks: (name, contents) of PNG chunks and JPEG segments that are specific to their format.
        sources: Absolute paths of the source files; `write` never replaces them.
        source_box: (x, y, width, height) in the file's view, if `crop` or `max_size` reduced it.
        quilt_grid: (rows, columns) of the tiles, if the views were read from a quilt.
        display_aspect: Width over height at which a view is displayed, if a quilt declared it.
        view_order_is_explicit: The file or the caller stated the left-to-right order of the views.
        valid_area: (left, top, right, bottom), as fractions of a view, of the area that every view
            covers after registration. Outside it, some views are filled from their neighbors.
    """

    icc: bytes | None = None
    exif: bytes | None = None
    xmp: bytes | None = None
    dpi: tuple[float, float] | None = None
    blocks: tuple[tuple[str, bytes], ...] = ()
    sources: tuple[Path, ...] = field(default=(), compare=False, repr=False)
    quilt_grid: Grid | None = None
    display_aspect: float | None = None
    view_order_is_explicit: bool = False
    source_box: tuple[int, int, int, int] | None = None
    valid_area: tuple[float, float, float, float] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class LightField:
    """A grid of views of one scene.

    Attributes:
        views: [rows, columns, height, width, channels]; uint8, uint16, or float in 0..1.
            The channels are grayscale or RGB, then optional alpha. Four axes mean grayscale.
            The array is not copied.
        metadata: The color profile and tags of the source file.
    """

    views: np.ndarray
    metadata: Metadata = field(default_factory=Metadata)

    def __post_init__(self) -> None:
        views = convert_to_array(self.views, "views")
        shape = views.shape
        if is_channels_last_batch(shape):
            raise InputError(
                f"views has shape {shape}, which is a batch [N, height, width, channels]; "
                "reshape it to [rows, columns, height, width, channels]"
            )
        if views.ndim == 4:
            views = views[..., None]
        if views.ndim != 5 or views.shape[-1] > 4 or views.size == 0:
            raise InputError(
                "a light field must have shape [rows, columns, height, width(, channels)] "
                f"with 1 to 4 channels, not {shape}"
            )
        views = views.astype(views.dtype.newbyteorder("="), copy=False)
        if views.dtype not in (np.uint8, np.uint16) and views.dtype.kind != "f":
            raise InputError(f"pixels must be uint8, uint16 or float in 0..1, not {views.dtype}")
        object.__setattr__(self, "views", views)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.views.shape

    @property
    def grid(self) -> Grid:
        return self.views.shape[0], self.views.shape[1]

    @property
    def height(self) -> int:
        return int(self.views.shape[2])

    @property
    def width(self) -> int:
        return int(self.views.shape[3])

    @property
    def channels(self) -> int:
        return int(self.views.shape[4])

    @property
    def dtype(self) -> np.dtype:
        return self.views.dtype

    def with_views(self, views: np.ndarray) -> LightField:
        """Return a light field with `views` and the same metadata."""
        return replace(self, views=views)

    def __getitem__(self, key: Any) -> Any:
        """Index [row, column, y, x, channel] as NumPy does. Integers and slices do not copy.

        Returns:
            A `LightField` with the metadata, in which an integer leaves a view axis of length 1.
            An `Image` if both the row and the column are integers. A plain array if the result is
            no longer views: `key` removes a pixel axis, or selects among the color channels.
        """
        from viewfill.core.indexing import index_light_field

        return index_light_field(self, key)

    __iter__ = None  # a row is again a light field, so nested loops would never reach a view

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.views, dtype, copy=copy)

    def __repr__(self) -> str:
        return (
            f"LightField({format_grid(self.grid)} views, {self.width}x{self.height} px, "
            f"{self.channels} channels, {self.dtype})"
        )

    def _repr_html_(self) -> str:
        from viewfill.visualization.notebook import render_light_field_html

        return render_light_field_html(self)
