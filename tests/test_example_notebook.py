"""The example notebook, run in a Jupyter kernel outside the checkout."""

import os
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK_PATH = Path(__file__).parents[1] / "examples" / "custom_model.ipynb"
CHECKS = """
means = results.sets["light fields"].means
assert means["sweepnet"].score.psnr > means["mine"].score.psnr > means["blend"].score.psnr + 0.2
assert mine.grid == (7, 7)
assert np.abs(np.asarray(exported, int) - mine).max() <= 1
"""


def test_example_notebook_is_stored_without_outputs():
    cells = nbformat.read(NOTEBOOK_PATH, 4).cells
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


def test_example_notebook_trains_exports_and_displays(tmp_path):
    notebook = nbformat.read(NOTEBOOK_PATH, 4)
    notebook.cells.append(nbformat.v4.new_code_cell(CHECKS))
    environment = os.environ | dict.fromkeys(["TMPDIR", "IPYTHONDIR"], str(tmp_path))
    NotebookClient(notebook, timeout=300).execute(cwd=tmp_path, env=environment)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output for output in outputs if output.output_type == "error"] == []
    displays = [output.data for output in outputs if output.output_type == "execute_result"]
    elements = [
        data["text/html"].split(maxsplit=1)[0]
        if "text/html" in data
        else max(data.keys() - {"text/plain"})
        for data in displays
    ]
    assert elements == ["<iframe", "image/png", "<table>", "<iframe", "<table>"]
