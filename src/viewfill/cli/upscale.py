"""`viewfill upscale`."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from viewfill.cli.input_options import InputOptions, Shard, parse_shard
from viewfill.cli.output_options import OutputOptions, report_batch
from viewfill.cli.runtime import (
    MODEL_HELP,
    RuntimeArguments,
    open_progress_bar,
    report_selected_models,
)
from viewfill.core.errors import InputError
from viewfill.core.scale import Scale, parse_scale
from viewfill.models.imports import is_torch_module
from viewfill.models.registry import WEIGHTS_FILENAME, ModelInfo, find_model


def upscale(
    input_path: Annotated[
        Path,
        typer.Argument(
            metavar="IN", help="An image or animation, a directory of them, or a light field."
        ),
    ],
    output_path: Annotated[Path, typer.Argument(metavar="OUT", help="Of the same kind as IN.")],
    *,
    scale: Annotated[
        str, typer.Option(help="From 1 to 8, such as 2, 2.5, or 2x3 (height x width).", metavar="S")
    ],
    model: Annotated[str | None, typer.Option(help=MODEL_HELP, metavar="M")] = None,
    interpret_as: Annotated[
        str | None,
        typer.Option(
            "--as",
            help="Read IN as images or light-field, whatever its names and pixels suggest.",
            metavar="KIND",
            rich_help_panel="Input",
        ),
    ] = None,
    shard: Shard = None,
    input_options: InputOptions,
    output_options: OutputOptions,
    runtime: RuntimeArguments,
) -> None:
    """Upscale images, animations, or the views of a light field."""
    from viewfill.io.batch import run_batch
    from viewfill.io.batch_record import BatchSettings
    from viewfill.io.image_files import is_animation_file
    from viewfill.io.light_fields.lazy import ReadOptions
    from viewfill.pipelines import upscale as pipeline
    from viewfill.pipelines.upscale.selection import IMAGE_MODELS

    factors, runtime_options = parse_scale(scale), runtime.to_keywords()
    image_models = [find_model(name, "upscale") for name in ([model] if model else IMAGE_MODELS)]
    model_info = image_models[0] if model else None
    has_view_options = interpret_as or ReadOptions(**input_options.to_keywords()).arranges_views
    if not has_view_options and is_animation_file(input_path):
        interpret_as = "images"
    # In a batch, `crop` is checked against each image, not only against the first.
    kind = replace(input_options, crop=None).probe(input_path, interpret_as).kind
    if shard and kind != "photos":
        raise InputError(f"--shard splits a directory of images, and {input_path} is a {kind}")
    if kind != "light field" and (output_options.out_layout or output_options.quilt):
        raise InputError(
            f"--out-layout and --quilt need a light field, and {input_path} is not read as one; "
            "add --as light-field or --in-grid"
        )

    if kind == "photos":
        names = " or ".join(info.name for info in image_models)
        output = output_options.to_spec(output_path)
        replace(output, quality=None).check_options(is_animation=False)
        output.check_depth_strength(is_stereo=False)
        digest, reduction = _compute_model_digest(image_models), input_options.get_reduction()
        settings = BatchSettings(factors, names, digest, runtime.exact, reduction, output.quality)
        with (
            report_selected_models(runtime.quiet),
            open_progress_bar("Upscaling", runtime.quiet) as progress,
        ):
            result = run_batch(
                input_path,
                output_path,
                lambda image: pipeline.upscale(image, factors, model_info, **runtime_options),
                settings,
                shard=parse_shard(shard),
                overwrite=output_options.overwrite,
                allow_packed=interpret_as == "images",
                progress=progress,
            )
        report_batch(result, output_path)
    elif kind == "picture":
        _upscale_image(
            input_path, output_path, factors, model_info, input_options, output_options, runtime
        )
    else:
        output_options.check(
            output_path, input_options.iterate_inputs(input_path, model_info, interpret_as)
        )
        light_field = input_options.read(input_path, interpret_as)
        output_options.check_result(light_field, output_path, scale=factors)
        with (
            report_selected_models(runtime.quiet),
            open_progress_bar("Upscaling", runtime.quiet) as progress,
        ):
            light_field = pipeline.upscale(
                light_field, factors, model_info, progress=progress, **runtime_options
            )
        output_options.write_and_report(light_field, output_path, runtime.quiet)


def _upscale_image(
    input_path: Path,
    output_path: Path,
    scale: Scale,
    model: ModelInfo | None,
    input_options: InputOptions,
    output_options: OutputOptions,
    runtime: RuntimeArguments,
) -> None:
    from viewfill.core.image import AnimatedImage
    from viewfill.core.output_check import check_output_file
    from viewfill.io import image_files
    from viewfill.pipelines.upscale import upscale

    if output_path.is_dir():
        output_path /= input_path.name + ("" if image_files.keeps_suffix(input_path) else ".png")
    output = output_options.to_spec(output_path)
    check_output_file(output_path, source=input_path, overwrite=output.overwrite)
    image = image_files.read_image_file(input_path, input_options.get_reduction())
    height, width = image_files.check_scaled_output(image, output, scale)
    with (
        report_selected_models(runtime.quiet),
        open_progress_bar("Upscaling", runtime.quiet) as progress,
    ):
        image = upscale(image, scale, model, progress=progress, **runtime.to_keywords())
        image_files.write_image_file(image, output)
    frames = f"{image.frame_count} frames of " if isinstance(image, AnimatedImage) else ""
    print(f"Wrote {output_path}: {frames}{width}x{height} px")


def _identify_model(model: ModelInfo) -> object:
    from viewfill.io.batch_record import hash_file

    if model.directory:
        weights_digest = hash_file(model.directory / WEIGHTS_FILENAME)
        return [weights_digest, model.card["traits"], vars(model.inference)]
    if model.source is None:
        return model.name
    digest = hashlib.sha256()
    for tensor in model.source.state_dict().values() if is_torch_module(model.source) else []:
        digest.update(tensor.float().numpy(force=True).tobytes())
    return [model.name, digest.hexdigest(), *map(hash_file, model.list_files())]


def _compute_model_digest(models: list[ModelInfo]) -> str:
    """A hash of the weights and of the cards' settings that affect the result."""
    identities = [_identify_model(model) for model in models]
    return hashlib.sha256(json.dumps(identities, sort_keys=True).encode()).hexdigest()
