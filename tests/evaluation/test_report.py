import csv
import json
from html.parser import HTMLParser

import numpy as np

from support import make_random_pixels
from viewfill import LightField, evaluate, write


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text


def test_report_markup_in_names_is_escaped_and_images_are_inline(tmp_path):
    name = "=1+1 <script>'é"
    write(LightField(make_random_pixels(3, 3, 56, 58, 3)), tmp_path / name / name)
    np.save(tmp_path / name / "other.npy", make_random_pixels(3, 3, 55, 55, 2))
    report = tmp_path / "report"
    evaluation = evaluate(tmp_path / name, {name: "blend", "b": "blend"}, report=report)

    assert json.loads((report / "report.json").read_text()) == evaluation.as_dict()
    with (report / "scenes.csv").open(encoding="utf-8") as file:
        first = next(csv.DictReader(file))
    assert [first[key] for key in ("set", "scene", "model")] == ["'" + name] * 3
    assert float(first["psnr"]) == evaluation.sets[name].scenes[name][name].score.psnr

    page = ParsedPage(report / "report.html")
    tags = [tag for tag, _ in page.tags]
    sources = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
    assert "script" not in tags
    assert name in page.text
    assert tags.count("circle") == 2
    assert len(sources) == 1 + 2 * 3 * 5  # a view, two crops and two EPIs in each panel
    assert all(source.startswith("data:image/") for source in sources)
