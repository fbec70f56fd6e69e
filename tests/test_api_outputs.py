from viewfill.api import get_grid_for_output, requires_centering


def test_get_grid_for_output_each_format_returns_its_grid():
    assert get_grid_for_output((1, 2), "a.gif") == get_grid_for_output((1, 4), "a.HTML") == (1, 25)
    assert get_grid_for_output((6, 1), "a.mp4") == (26, 1)
    assert get_grid_for_output((2, 2), "a.png", "portrait") == (1, 48)
    assert get_grid_for_output((2, 2), "a.gif") is get_grid_for_output((1, 2), "views") is None
    assert get_grid_for_output((1, 2), "a_qs5x9a0.75.webp") == (1, 45)


def test_requires_centering_animation_or_quilt_is_true():
    assert requires_centering("a.webp")
    assert requires_centering("a.png", quilt="go")
    assert not requires_centering("a.webp", layout="mosaic")
    assert not requires_centering("a.html")
