"""The networks, as plain PyTorch modules."""

from viewfill.core.extras import require_extra

require_extra("viewfill.nn", "train", "torch")

from viewfill.nn.afb import AFB  # noqa: E402
from viewfill.nn.afbnet import AFBNet  # noqa: E402
from viewfill.nn.fsrcnn import FSRCNN  # noqa: E402
from viewfill.nn.prexnet import PrexNet  # noqa: E402
from viewfill.nn.sweepnet import SweepNet  # noqa: E402

__all__ = ["AFB", "FSRCNN", "AFBNet", "PrexNet", "SweepNet"]
