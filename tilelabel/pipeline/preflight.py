"""What the headers and a model's card can show to be wrong, before any point is read."""

from api_schemas.job import JobOptions
from api_schemas.model_card import ModelCard
from tilelabel.evaluation.metrics import check_point_counts
from tilelabel.formats.cloud import CloudFile, PointCloud, require_attributes
from tilelabel.formats.writing import check_output_format
from tilelabel.labels.class_rules import ClassRules


def check_inputs(cloud: PointCloud, reference: PointCloud | None, card: ModelCard) -> None:
    """Raise unless the cloud has the attributes that the model reads, and as many points as its reference."""
    require_attributes(cloud, card.preprocessing.attributes)
    if reference:
        check_point_counts(cloud, reference)


def check_headers(cloud: CloudFile, reference: PointCloud | None, card: ModelCard, options: JobOptions) -> None:
    """Check a job before it is sent or queued: its inputs, and that its output format can hold the result."""
    check_inputs(cloud, reference, card)
    highest_code = ClassRules(card.classes, options).highest_code
    check_output_format(cloud, options.format_for(cloud.format), highest_code)
