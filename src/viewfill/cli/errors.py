"""Translating the parameters that library errors name, in backticks, to command line options."""

import re

_RENAMED_OPTIONS = {"initial_model": "--from", "output_directory": "--out"}


def translate_parameters(message: str) -> str:
    """Replace each `some_name` in `message` with --some-name."""

    def get_option(match: re.Match[str]) -> str:
        return _RENAMED_OPTIONS.get(match[1], f"--{match[1].replace('_', '-')}")

    return re.sub(r"(?<!\S)`([a-z_]+)`(?![\w/]|\.\w)", get_option, message)
