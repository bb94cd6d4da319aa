"""The nine classes of the airborne models, which corpus manifests and simulated scenes use."""

from api_schemas.model_card import ModelClass

CLASSES = [
    ModelClass(name="other", code=1),
    ModelClass(name="ground", code=2),
    ModelClass(name="vegetation", code=5, by_height=True),
    ModelClass(name="building", code=6),
    ModelClass(name="noise", code=7, by_height=True),
    ModelClass(name="water", code=9),
    ModelClass(name="wire", code=14),
    ModelClass(name="tower", code=15),
    ModelClass(name="bridge", code=17),
]
CLASS_BIT = {entry.name: 1 << index for index, entry in enumerate(CLASSES)}  # in `Points.allowed`
