"""Moving an upscaler's final pixel shuffle out of its graph.

OpenVINO shuffles the whole image element by element and then copies it, which takes a fifth of
the time of a small network. OpenCV interleaves one strip at a time, in the cache.
"""

from typing import Any

import cv2
import numpy as np


def remove_pixel_shuffle(graph: Any) -> None:
    """Make an OpenVINO graph return the phases [1, scale², H + 1, W + 1] of its one output plane.

    A graph that does not end with a convolution and a pixel shuffle is unchanged. The surplus row
    and column keep the planes of round image sizes from mapping to the same cache sets.
    """
    result = graph.get_results()[0]
    shuffle = result.input_value(0).get_node()
    if shuffle.get_type_name() != "DepthToSpace" or shuffle.output(0).partial_shape[1] != 1:
        return
    if (conv := shuffle.input_value(0).get_node()).get_type_name() == "Convolution":
        conv.set_attribute("pads_end", [pad + 1 for pad in conv.get_attributes()["pads_end"]])
        result.input(0).replace_source_output(conv.output(0))
        graph.validate_nodes_and_infer_types()


def interleave_phases(phases: np.ndarray, scale: int) -> np.ndarray:
    """The pixel shuffle of [scale², h, w] to [1, h × scale, w × scale]."""
    _, height, width = phases.shape
    plane = np.empty((height, scale, width, scale), phases.dtype)
    for row in range(scale):
        cv2.merge(list(phases[row * scale : (row + 1) * scale]), plane[:, row])
    return plane.reshape(1, height * scale, width * scale)
