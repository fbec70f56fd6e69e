import numpy as np
import pytest

from viewfill.backends.phases import interleave_phases
from viewfill.backends.sessions import open_session
from viewfill.core.options import RuntimeOptions
from viewfill.models.registry import find_model

OPTIONS = RuntimeOptions("cpu", exact=True)


@pytest.mark.parametrize(("height", "width"), [(1, 1), (1, 9), (9, 1), (13, 20)])
def test_interleaved_phases_equal_output_of_unchanged_graph(height, width):
    detail = np.random.default_rng(0).normal(0, 0.05, (1, 1, height, width)).astype(np.float32)
    expected, phases = (
        open_session(find_model("fast"), "x3", OPTIONS, allow_phases=allow_phases)(detail)[0]
        for allow_phases in (False, True)
    )
    assert phases.shape == (9, height + 1, width + 1)
    np.testing.assert_allclose(interleave_phases(phases[:, :-1, :-1], 3), expected, atol=1e-6)


def test_open_session_allow_phases_leaves_rgb_graph_unchanged():
    session = open_session(find_model("restore"), "x2", OPTIONS, allow_phases=True)
    assert session(np.zeros((1, 3, 8, 12), np.float32)).shape == (1, 3, 16, 24)
