"""What the headers and a model's card can show to be wrong, before a job is sent or queued."""

from api_schemas.job import JobOptions
from api_schemas.model_card import ModelCard
from tilelabel.evaluation.metrics import check_point_counts
from tilelabel.formats.cloud import require_attributes
from tilelabel.formats.las.reader import LasCloud
from tilelabel.formats.las.upgrade import check_upgrade
from tilelabel.formats.opening import Cloud
from tilelabel.formats.output import check_codes
from tilelabel.labels.class_rules import ClassRules


def check_headers(cloud: Cloud, reference: Cloud | None, card: ModelCard, options: JobOptions) -> None:
    require_attributes(cloud, card.preprocessing.attributes)
    if reference:
        check_point_counts(cloud, reference)
    if options.output_format == "copc" and isinstance(cloud, LasCloud):
        check_upgrade(cloud)
    check_codes(cloud, options.format_for(cloud.format), ClassRules(card.classes, options).highest_code)
