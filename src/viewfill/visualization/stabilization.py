"""Registration of an animation's views, sized so that the cropped result has the default size."""

from viewfill.core.light_field import LightField
from viewfill.geometry.registration import crop_to_valid_area, register_views
from viewfill.io.reduction import downsample_views
from viewfill.visualization.animation import DEFAULT_MAX_SIZE

READ_SIZE = DEFAULT_MAX_SIZE * 3 // 2  # px; allows for a crop of a third of the longer side


def stabilize_views(
    light_field: LightField, *, align: bool, focus: tuple[float, float] | None
) -> LightField:
    """Apply `register_views`, and downsample until the valid area fits `DEFAULT_MAX_SIZE`."""
    light_field, _ = register_views(light_field, align=align, focus=focus)
    size, valid_size = (
        max(views.height, views.width) for views in (light_field, crop_to_valid_area(light_field))
    )
    return downsample_views(light_field, round(DEFAULT_MAX_SIZE * size / valid_size))
