import pytest
import torch
from safetensors.torch import save_file

from model_export.networks.layers import Levels
from model_export.networks.segmenter import Segmenter
from model_export.presets import PRESETS
from model_export.training.batches import Batch
from model_export.training.fine_tuning import inherit_weights
from tilelabel.inference.bundle import WEIGHTS_FILE, Bundle

VOXELS = 30
COARSE_VOXELS = 8
POINTS = 50
NEIGHBOURS = 6


def recipe_with(architecture, voxel_features, point_features, attributes):
    return PRESETS[f"{architecture}-small"].changed(
        {
            "network.widths": (8, 12),
            "preprocessing.voxel_features": voxel_features,
            "preprocessing.point_features": point_features,
            "preprocessing.attributes": attributes,
        }
    )


def untrained_bundle(recipe, card, folder):
    """A bundle without graphs: random weights for the recipe, and the classes of `card`."""
    network = Segmenter(recipe.network, recipe.preprocessing, len(card.classes))
    save_file(network.state_dict(), folder / WEIGHTS_FILE)
    changes = {
        "architecture": recipe.network.architecture,
        "network": recipe.network.model_dump(mode="json", exclude={"architecture"}),
        "preprocessing": recipe.preprocessing,
    }
    return Bundle(folder, card.model_copy(update=changes))


def random_batch(settings):
    levels = Levels(
        positions=[torch.rand(count, 3) * 2 for count in (VOXELS, COARSE_VOXELS)],
        neighbours=[torch.randint(count, (count, NEIGHBOURS)) for count in (VOXELS, COARSE_VOXELS)],
        pools=[torch.randint(VOXELS, (COARSE_VOXELS, NEIGHBOURS))],
        parents=[torch.randint(COARSE_VOXELS, (VOXELS,))],
    )
    return Batch(
        voxel_features=torch.randn(VOXELS, settings.voxel_features + settings.channels),
        levels=levels,
        voxel_of_point=torch.randint(VOXELS, (POINTS,)),
        point_features=torch.randn(POINTS, settings.point_features + settings.channels),
    )


def fewer_columns(features, count, channels):
    """The first `count` features, and the last `channels`, which are the attributes."""
    first_attribute = features.shape[1] - channels
    return torch.cat([features[:, :count], features[:, first_attribute:]], dim=1)


@pytest.mark.parametrize("architecture", ["pointnest", "pyramid-point"])
@pytest.mark.parametrize(
    ("parent_attributes", "attributes"),
    [((), ()), ((), ("colour",)), (("colour", "intensity"), ("colour", "intensity"))],
    ids=["no attributes", "new attributes", "same attributes"],
)
def test_a_network_with_more_features_starts_with_its_parents_logits(
    bundle, tmp_path, architecture, parent_attributes, attributes
):
    torch.manual_seed(0)
    parent = untrained_bundle(recipe_with(architecture, 40, 16, parent_attributes), bundle.card, tmp_path)
    recipe = recipe_with(architecture, 64, 18, attributes)
    network = Segmenter(recipe.network, recipe.preprocessing, len(parent.card.classes))
    inherit_weights(network, recipe, parent.card.classes, parent)

    batch = random_batch(recipe.preprocessing)
    parent_channels = parent.card.preprocessing.channels
    parent_batch = batch._replace(
        voxel_features=fewer_columns(batch.voxel_features, 40, parent_channels),
        point_features=fewer_columns(batch.point_features, 16, parent_channels),
    )
    # In training mode the batch norms rescale every layer, so that random weights do not hide the voxels' features.
    with torch.no_grad():
        logits, _ = batch.logits(network)
        parent_logits, _ = parent_batch.logits(Segmenter.load(parent))
    torch.testing.assert_close(logits, parent_logits, atol=1e-3, rtol=1e-3)
