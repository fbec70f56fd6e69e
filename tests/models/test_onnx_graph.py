"""The check that an exported graph takes any input size."""

import pytest
from torch.utils._sympy.value_ranges import ValueRanges

from viewfill import InputError
from viewfill.models.onnx_graph import check_dynamic_sizes


def test_check_dynamic_sizes_rejects_specialized_size():
    with pytest.raises(InputError, match="cannot export Net for any input size"):
        check_dynamic_sizes([ValueRanges(2, 4096), ValueRanges(96, 96)], "Net")
