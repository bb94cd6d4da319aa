"""What the headers and a model's card can show to be wrong, before a job is sent or queued."""

from api_schemas.job import JobOptions
from api_schemas.model_card import ModelCard
from tilelabel.class_rules import ClassRules
from tilelabel.formats import Cloud
from tilelabel.formats.cloud import require_attributes
from tilelabel.formats.las_reader import LasCloud
from tilelabel.formats.las_upgrade import check_upgrade
from tilelabel.formats.output import check_codes
from tilelabel.metrics import check_point_counts


def check_headers(cloud: Cloud, reference: Cloud | None, card: ModelCard, options: JobOptions) -> None:
    require_attributes(cloud, card.preprocessing.attributes)
    if reference:
        check_point_counts(cloud, reference)
    if options.output_format == "copc" and isinstance(cloud, LasCloud):
        check_upgrade(cloud)
    check_codes(cloud, options.format_for(cloud.format), ClassRules(card.classes, options).highest_code)
