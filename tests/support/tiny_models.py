"""Models with a canary's architecture and any config, for tests, benchmarks and the scorecard.

`python -m tests.support.tiny_models` adds the recipes of the catalogue's new canaries to the shipped file.
"""

from farm_workers import canaries
from farm_workers.canaries.recipe import read_recipes, save_recipes, write_recipe
from tests.support.layouts import LAYOUTS


def recipe_for(settings):
    # A key that starts with `canary_` only shapes the weights, and no engine should see it.
    config = {key: value for key, value in settings.items() if not key.startswith("canary_")}
    tensors = LAYOUTS[settings["model_type"]](settings)
    return {"config": config, "tensors": [[t.name, list(t.shape), t.spread, t.mean] for t in tensors]}


def write_model(settings, folder):
    write_recipe(recipe_for(settings), folder)


def add_new_canaries():
    """A shipped recipe is never replaced, since users' history is kept under the hash of its bytes."""
    shipped = read_recipes(canaries.FILE) if canaries.FILE.exists() else {}
    new = {name: recipe_for(canaries.config(name)) for name in canaries.names() if name not in shipped}
    save_recipes(shipped | new, canaries.FILE)


if __name__ == "__main__":
    add_new_canaries()
