import json

from model_export.presets import PRESETS, find_recipe


def test_a_recipe_that_names_the_removed_setting_pasted_loads(tmp_path):
    recipe = PRESETS["pointnest-airborne"]
    fields = recipe.model_dump(mode="json")
    fields["variety"]["pasted"] = 0.0
    (tmp_path / "recipe.json").write_text(json.dumps(fields))
    assert find_recipe(str(tmp_path / "recipe.json")) == recipe
