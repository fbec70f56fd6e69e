import pytest

from viewfill import InputError
from viewfill.training.recipe import RECIPE_DIRECTORY, load_recipe
from viewfill.training.trainer import get_learning_rate


@pytest.mark.parametrize("name", sorted(path.stem for path in RECIPE_DIRECTORY.glob("*.toml")))
def test_load_recipe_bundled_name_has_description(name):
    assert load_recipe(name).tables["description"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[train]\nraet = 1e-3", "unknown key 'raet'; did you mean 'rate'"),
        ("[netwrok]", "did you mean 'network'"),
        ('[data]\npatch = "big"', "patch cannot be 'big'"),
        ("[network]\nkernel = 5", "4, 6 or 8"),
        ("format = 2", "format 2"),
        ("[train", "line 2"),
    ],
)
def test_load_recipe_invalid_text_names_cause(tmp_path, text, message):
    (tmp_path / "recipe.toml").write_text(f'extends = "prexnet-12"\n{text}\n')
    with pytest.raises(InputError, match=message):
        load_recipe(tmp_path / "recipe.toml")


def test_load_recipe_python_file_suggests_import_name(tmp_path):
    (tmp_path / "mine.py").write_text("import torch\n")
    with pytest.raises(InputError, match="mine:CLASS"):
        load_recipe(tmp_path / "mine.py")


def test_get_learning_rate_paper_recipe_halves_every_500_epochs():
    settings = load_recipe("prexnet-12").train
    rates = [get_learning_rate(settings, step, 100, 0) for step in (49_999, 50_000, 299_999)]
    assert rates == [1e-4, 5e-5, 1e-4 / 32]
