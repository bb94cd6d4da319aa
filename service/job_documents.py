"""Converting a job's database row to what the API shows: its status, its report, and the names of its files."""

from pathlib import PurePosixPath

from api_schemas.job import Job, Link
from api_schemas.job_files import RESULT, file_names
from api_schemas.options import PRODUCT_TYPES, RESULT_TYPES
from api_schemas.report import Report
from jobstore.database.rows import JobRow
from service.paths import JOBS


def as_job(row: JobRow) -> Job:
    derived = {"warnings": row.report["warnings"] if row.report else [], "links": _links(row)}
    if row.error and row.status != "failed":  # the error says why the job waits for another attempt
        derived |= {"warnings": [row.error], "error": None}
    columns = {name: getattr(row, name) for name in Job.model_fields if name not in derived}
    return Job.model_validate(columns | derived)


def as_report(row: JobRow) -> Report:
    """A successful job's report, with its products under their download names."""
    products = {key: name for key, name in download_names(row).items() if key != RESULT}
    return Report.model_validate(row.report).model_copy(update={"products": products})


def download_names(row: JobRow) -> dict[str, str]:
    """The file names of a successful job's result and products, by key. A set has none."""
    if row.tiles:
        return {}
    stem = PurePosixPath(row.filename).stem.removesuffix(".copc")
    products = row.report["products"] if row.report else []
    return file_names(f"{stem}.labelled", row.output_format or "las", products)


def media_types(row: JobRow) -> dict[str, str]:
    """The media types of a job's result and of every kind of product, by key."""
    types = {RESULT: RESULT_TYPES[row.output_format or "las"]}
    for key, media_type in PRODUCT_TYPES.items():
        types[key] = media_type
    return types


def output_paths(row: JobRow) -> dict[str, str]:
    """The URL paths of the result, the metrics and the products, by key. Empty unless the job is successful."""
    if row.status != "successful":
        return {}
    job_path = f"{JOBS}/{row.id}"
    files = download_names(row)
    paths = {}
    if RESULT in files:
        paths[RESULT] = f"{job_path}/{RESULT}"
    paths["metrics"] = f"{job_path}/metrics"
    for key in files:
        if key != RESULT:
            paths[key] = f"{job_path}/products/{key}"
    return paths


def _links(row: JobRow) -> list[Link]:
    links = [Link(rel="self", href=f"{JOBS}/{row.id}")]
    for key, path in output_paths(row).items():
        links.append(Link(rel=key, href=path))
    if row.tiles:
        links.append(Link(rel="tiles", href=f"{JOBS}/{row.id}/tiles"))
    if row.set_id:
        links.append(Link(rel="set", href=f"{JOBS}/{row.set_id}"))
    return links
