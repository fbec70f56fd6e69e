import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from viewfill.backends.tiling import plan_tiles
from viewfill.models.card import InferenceSpec


@given(
    st.integers(1, 700), st.integers(1, 700), st.sampled_from([1, 2]), st.sampled_from([None, 4])
)
def test_plan_tiles_any_size_covers_image_once_within_budget(height, width, multiple, rows):
    counts = np.zeros((height, width), int)
    for tile in plan_tiles((height, width), InferenceSpec(multiple, 8, 100, rows=rows), 4 * 10**6):
        assert tile.extract_tile(counts).size <= 10_000
        assert (
            tile.extract_tile(counts)[tile.locate_valid_region()].shape
            == counts[tile.valid_region].shape
        )
        counts[tile.valid_region] += 1
    assert (counts == 1).all()
