"""`viewfill models`."""

import json
import textwrap
from typing import Annotated

import typer

from viewfill.models.registry import ModelInfo, find_model, list_models


def _summarize_model(model: ModelInfo) -> str:
    if not model.card:
        return "no weights"
    stages = model.card.get("training", [])
    hours = sum(stage["core_hours"] for stage in stages if stage["device"] == "cpu")
    minutes = sum(stage["minutes"] for stage in stages if stage["device"] != "cpu")
    spans = [f"{hours:.1f} core-hours"] * bool(hours or not minutes)
    spans += [f"{minutes:.0f} min on a GPU"] * bool(minutes)
    return f"{model.card['parameters'] / 1e6:.2f} M parameters, trained for {' and '.join(spans)}"


def models(
    name: Annotated[
        str | None, typer.Argument(metavar="[M]", help="Print this model's whole card, as JSON.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every card, as JSON.")] = False,
) -> None:
    """List the models."""

    def get_card(model: ModelInfo) -> dict[str, object]:
        return {
            "name": model.name,
            "task": model.task,
            "description": model.description,
        } | model.card

    if name or as_json:
        cards = get_card(find_model(name)) if name else [get_card(model) for model in list_models()]
        print(json.dumps(cards, indent=1))
        return
    for model in list_models():
        print(f"{model.name}: {model.task}, {_summarize_model(model)}")
        terms = dict.fromkeys(stage.get("terms") for stage in model.card.get("training", []))
        for text in filter(None, [model.description, *terms]):
            print(textwrap.indent(textwrap.fill(text, 84), "    "))
