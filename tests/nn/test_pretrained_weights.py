import pytest

from viewfill.nn import PrexNet


def test_load_pretrained_skip_weights_into_network_without_skip_raises():
    options = {"groups": 1, "width": 4, "stem_widths": [4]}
    with pytest.raises(RuntimeError, match="skip"):
        PrexNet(**options).load_pretrained(PrexNet(**options, skip=True))
