"""What the headers and a model's card can show to be wrong, before a job is sent or queued."""

from api_schemas.job import JobOptions
from api_schemas.model_card import ModelCard
from tilelabel.evaluation.metrics import check_point_counts
from tilelabel.formats.cloud import CloudFile, PointCloud, require_attributes
from tilelabel.formats.writing import check_output_format
from tilelabel.labels.class_rules import ClassRules


def check_headers(cloud: CloudFile, reference: PointCloud | None, card: ModelCard, options: JobOptions) -> None:
    require_attributes(cloud, card.preprocessing.attributes)
    if reference:
        check_point_counts(cloud, reference)
    check_output_format(cloud, options.format_for(cloud.format), ClassRules(card.classes, options).highest_code)
