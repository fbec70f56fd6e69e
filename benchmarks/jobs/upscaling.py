"""Upscaling with each registered model."""

from PIL import Image, ImageSequence

import viewfill
from jobs.base import Inputs, Job
from viewfill.models.registry import list_models


def _upsample_with_pillow(inputs: Inputs) -> object:
    image = Image.fromarray(inputs.images[0])
    return image.resize((4 * image.width, 4 * image.height))


def _upscale_gif_with_pillow(inputs: Inputs) -> None:
    with Image.open(inputs.directory / "clip.gif") as image:
        size = 2 * image.width, 2 * image.height
        first, *others = (f.convert("RGB").resize(size) for f in ImageSequence.Iterator(image))
    first.save(inputs.out / "a.gif", save_all=True, append_images=others, duration=80)


def _make_upscale_job(model: str, exact: bool = False) -> tuple[str, Job]:
    options = model + " --exact" * exact
    return f"Upscale ×4: `{options}`", Job(
        f"upscale photo.png out/a.png --scale 4 --model {options}",
        lambda inputs: viewfill.upscale(inputs.images[0], 4, model, exact=exact),
        "Pillow's bicubic",
        _upsample_with_pillow,
    )


JOBS = dict(
    [
        *(
            _make_upscale_job(model.name)
            for model in list_models()
            if model.task == "upscale" and not model.spec.clues
        ),
        _make_upscale_job("afbnet", exact=True),
        (
            "Upscale 3×3 views ×2: `multiview`",
            Job(
                "upscale views.npy out/views --take 3x3 --scale 2 --model multiview",
                lambda inputs: viewfill.upscale(inputs.central_views, 2, "multiview"),
                "`afbnet`",
                lambda inputs: viewfill.upscale(inputs.central_views, 2, "afbnet"),
            ),
        ),
        (
            "Upscale ×2: a GIF of 7 frames",
            Job(
                "upscale clip.gif out/a.gif --scale 2",
                lambda inputs: viewfill.write(
                    viewfill.upscale(inputs.directory / "clip.gif", 2), inputs.out / "a.gif"
                ),
                "Pillow's bicubic",
                _upscale_gif_with_pillow,
            ),
        ),
    ]
)
