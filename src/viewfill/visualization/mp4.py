"""H.264 video in MP4, which has no loop count: a repeated cycle is stored again."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from viewfill.visualization.encoding import Encoding
from viewfill.visualization.srgb import convert_image_to_srgb

_DEFAULT_QUALITY = 90  # a CRF of 17


def write_mp4(images: Iterator[Image.Image], path: Path, encoding: Encoding) -> None:
    import av
    from av.video.reformatter import (
        ColorPrimaries,
        ColorRange,
        Colorspace,
        ColorTrc,
        VideoReformatter,
    )

    rate_factor = round(51 - 0.38 * (encoding.quality or _DEFAULT_QUALITY))
    frame_rate = Fraction(1000 / encoding.frame_ms).limit_denominator(1000)
    with av.open(str(path), "w", format="mp4", options={"movflags": "faststart"}) as video:
        options = {"crf": str(rate_factor), "preset": "veryfast"}
        stream = video.add_stream("libx264", rate=frame_rate, options=options)
        codec = stream.codec_context
        codec.pix_fmt = "yuv420p"
        codec.thread_type = "FRAME"  # encodes during rendering, and compresses better than slices
        codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.IEC61966_2_1
        packets, reformatter = [], VideoReformatter()
        for index, image in enumerate(images):
            pixels = _prepare_frame(convert_image_to_srgb(image, encoding.icc))
            if index == 0:
                codec.height, codec.width = pixels.shape[:2]
            frame = reformatter.reformat(
                av.VideoFrame.from_numpy_buffer(pixels, "rgb24"),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
            )
            packets += stream.encode(frame)
        packets += stream.encode()
        # A cycle starts with a keyframe, so its packets are repeated without encoding them again.
        for cycle in range(encoding.repeat or 1):
            for index, packet in enumerate(packets):
                copy, start = av.Packet(bytes(packet)), cycle * len(packets)
                copy.stream, copy.time_base, copy.duration = stream, 1 / frame_rate, 1
                copy.pts = start + (packet.pts or 0)
                copy.dts = start + index + min(packets[0].dts or 0, 0)
                copy.is_keyframe = packet.is_keyframe
                video.mux(copy)


def _prepare_frame(image: Image.Image) -> np.ndarray:
    """Composite over black, and pad RGB [H, W, 3] to the even size that H.264 requires."""
    if image.mode != "RGB":
        source, image = image, Image.new("RGB", image.size)
        image.paste(source, mask=source if source.has_transparency_data else None)
    padding = 0, image.height % 2, 0, image.width % 2
    return cv2.copyMakeBorder(np.asarray(image), *padding, cv2.BORDER_REPLICATE)
