"""Four corner views of a 7×7 light field, ray-traced by tools/make_sample.py."""

from pathlib import Path

CORNERS = Path(__file__).parent
"""The folder that holds them, to give to `viewfill.read`."""
