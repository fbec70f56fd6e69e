"""Writing each output format."""

from functools import partial

import numpy as np
from PIL import Image

import viewfill
from jobs.base import Call, Inputs, Job


def _write_anaglyph(inputs: Inputs) -> None:
    left, right = inputs.views[3, [0, -1]]
    Image.fromarray(np.dstack([left[..., :1], right[..., 1:]])).save(inputs.out / "a.png")


def _write_pngs(inputs: Inputs) -> None:
    for index, image in enumerate(inputs.images):
        Image.fromarray(image).save(inputs.out / f"{index}.png")


def _write_mat(inputs: Inputs) -> None:
    from scipy.io import savemat

    savemat(inputs.out / "a.mat", {"LF": inputs.views})


def _write_h5(inputs: Inputs) -> None:
    import h5py

    with h5py.File(inputs.out / "a.h5", "w") as file:
        file["LF"] = inputs.views


def _write_mosaic(suffix: str, inputs: Inputs) -> None:
    mosaic = np.vstack([np.hstack(row) for row in inputs.views])
    Image.fromarray(mosaic).save(inputs.out / f"a{suffix}")


def _write_quilt(inputs: Inputs) -> None:
    quilt = Image.new("RGB", (3360, 3360))
    for tile in range(48):
        view = Image.fromarray(inputs.views[3, tile // 7]).resize((420, 560))
        quilt.paste(view, (tile % 8 * 420, tile // 8 * 560))
    quilt.save(inputs.out / "a.png")


def _write_animation(suffix: str, inputs: Inputs) -> None:
    first, *others = map(Image.fromarray, inputs.images[:40])
    first.save(inputs.out / f"a{suffix}", save_all=True, append_images=others, quality=88, kmax=1)


def _write_video(inputs: Inputs) -> None:
    import av

    with av.open(inputs.out / "a.mp4", "w") as video:
        stream = video.add_stream("libx264", 25)
        stream.height, stream.width = (extent // 2 * 2 for extent in inputs.views.shape[2:4])
        for image in inputs.images[:40]:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        video.mux(stream.encode())


def _make_write_job(
    label: str, name: str, baseline_name: str, baseline: Call, **keys: str | float
) -> tuple[str, Job]:
    flags = {"layout": "out-layout", "depth_strength": "depth-strength"}
    options = "".join(f" --{flags.get(key, key)} {value}" for key, value in keys.items())
    return f"Write {label}", Job(
        f"convert views.npy out/{name}{options}",
        lambda inputs: viewfill.write(inputs.light_field, inputs.out / name, **keys),
        baseline_name,
        baseline,
    )


JOBS = dict(
    [
        _make_write_job("PNGs", "views", "Pillow", _write_pngs),
        _make_write_job(
            "`.npy`", "a.npy", "NumPy", lambda inputs: np.save(inputs.out / "a", inputs.views)
        ),
        _make_write_job("`.mat`", "a.mat", "SciPy", _write_mat),
        _make_write_job("`.h5`", "a.h5", "h5py", _write_h5),
        _make_write_job("a PNG mosaic", "a.png", "Pillow", partial(_write_mosaic, ".png")),
        _make_write_job("a quilt", "a.png", "Pillow", _write_quilt, quilt="portrait"),
        _make_write_job(
            "a quilt of twice the depth",
            "a.png",
            "Pillow, unchanged depth",
            _write_quilt,
            quilt="portrait",
            depth_strength=2,
        ),
        _make_write_job("an anaglyph", "a.png", "Pillow", _write_anaglyph, layout="anaglyph"),
        _make_write_job(
            "an MP4 of five cycles", "a.mp4", "PyAV, one cycle", _write_video, repeat=5, quality=80
        ),
        _make_write_job("a GIF", "a.gif", "Pillow", partial(_write_animation, ".gif")),
        _make_write_job("an animated WebP", "a.webp", "Pillow", partial(_write_animation, ".webp")),
        _make_write_job("an MP4", "a.mp4", "PyAV", _write_video),
        _make_write_job(
            "the viewer", "a.html", "Pillow's JPEG mosaic", partial(_write_mosaic, ".jpg")
        ),
    ]
)
