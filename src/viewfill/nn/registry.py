"""The networks that recipes and model cards can name."""

from typing import Any

from viewfill.nn.afbnet import AFBNet
from viewfill.nn.base import Network
from viewfill.nn.bounded import BoundedConvSR
from viewfill.nn.fsrcnn import FSRCNN
from viewfill.nn.guided import Guided
from viewfill.nn.multiview import Multiview
from viewfill.nn.prexnet import PrexNet
from viewfill.nn.restoration import RestorationNet
from viewfill.nn.slim import PlainConvSR
from viewfill.nn.sweepnet import SweepNet

NETWORKS: dict[str, type[Network]] = {
    "sweepnet": SweepNet,
    "guided": Guided,
    "prexnet": PrexNet,
    "afbnet": AFBNet,
    "fsrcnn": FSRCNN,
    "restoration": RestorationNet,
    "slim": PlainConvSR,
    "bounded": BoundedConvSR,
    "multiview": Multiview,
}


def build_network(configuration: dict[str, Any]) -> Network:
    """Build an untrained network from a `name` and its constructor's keyword arguments."""
    options = dict(configuration)
    return NETWORKS[options.pop("name")](**options)
