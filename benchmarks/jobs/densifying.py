"""Densifying with each registered model."""

from functools import partial

import viewfill
from jobs.base import Inputs, Job
from viewfill.models.registry import list_models

_SKIPPED_SIZES = {"prexnet-12": ("large",)}


def _densify_corners(model: str, inputs: Inputs, exact: bool = False) -> object:
    return viewfill.densify(inputs.corners, model=model, exact=exact)


def _make_densify_job(model: str, exact: bool = False) -> tuple[str, Job]:
    options, baseline = model + " --exact" * exact, "blend" if model == "flow" else "flow"
    return f"Densify: `{options}`", Job(
        f"densify corners out/views --model {options}",
        partial(_densify_corners, model, exact=exact),
        f"`{baseline}`",
        partial(_densify_corners, baseline),
        _SKIPPED_SIZES.get(model, ()),
    )


JOBS = dict(
    [
        *(
            _make_densify_job(model.name)
            for model in list_models()
            if model.task == "densify" and model.name != "blend"
        ),
        _make_densify_job("guided", exact=True),
    ]
)
