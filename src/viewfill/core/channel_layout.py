"""The guidance channels of each network, shared by the pipeline that writes them and the network.

Trained weights depend on the order of the channels.
"""

from itertools import accumulate, pairwise, starmap


class ChannelLayout:
    """Consecutive named groups of channels. `layout[name]` is the slice of one group."""

    def __init__(self, **channel_counts: int) -> None:
        bounds = list(accumulate(channel_counts.values(), initial=0))
        self._slices = dict(zip(channel_counts, starmap(slice, pairwise(bounds)), strict=True))
        self.channel_count = bounds[-1]

    def __getitem__(self, name: str) -> slice:
        return self._slices[name]


# At half resolution. A candidate image takes 4 channels, one for each pixel of a 2×2 block, and is
# a difference from the base image: the blend of the corners warped along the optical flow.
GUIDED_LAYOUT = ChannelLayout(
    detail=4,  # the base image, high-pass filtered
    flow_warps=16,  # each corner, warped along the optical flow
    sweep_warps=16,  # each corner, warped with the disparity of the plane sweep
    occlusion=4,  # of each corner; this and the following groups are auxiliary channels
    disparity_contrast=1,  # disparity minus its local mean, in -1..1
    position=2,  # of the view in its cell, in -1..1
    confidence=1,  # of the Prex-Net prediction, in 0..1
    phases=8,  # (cos, sin) of the subpixel phase in (x, y) of the first and last corner's warp
)

# At input resolution. A residual is the error of the view's own interpolation.
MULTIVIEW_LAYOUT = ChannelLayout(
    subpixel_residuals=9,  # at 3×3 positions in each pixel, measured by all neighbors
    neighbor_residuals=8,  # measured by each of the 8 adjacent views
    subpixel_coverage=9,  # of each 3×3 position; this and the following groups only drive gates
    disparity=1,  # in -1..1
    visibility=1,  # the fraction of the neighbors that see the pixel
)
