import numpy as np
import pytest

from support import make_disc_scene
from viewfill import LightField
from viewfill.geometry.analysis import analyze_light_field, analyze_tracks
from viewfill.geometry.registration import register_views


@pytest.mark.parametrize("align", [False, True])
def test_register_views_lens_offsets_returns_tracks_of_registered_views(align):
    views = make_disc_scene((2, 2), 1, 4, (160, 200))
    for row, column in np.ndindex(2, 2):
        views[row, column] = np.roll(views[row, column], (-12 * row, 12 * column), (0, 1))
    assert not analyze_light_field(LightField(views)).axes_agree
    registered, tracks = register_views(LightField(views), align=align, focus=None)
    analysis = analyze_tracks(tracks)
    assert analysis.axes_agree
    assert analysis.disparity == pytest.approx(analyze_light_field(registered).disparity, abs=0.3)
