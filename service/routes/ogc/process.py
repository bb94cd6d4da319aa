"""The one process, described from the models that also check its inputs."""

from importlib.metadata import version
from typing import Any

from api_schemas.job import JobOptions
from api_schemas.ogc import PROCESS_ID, RELATIONS, Execute, Inputs, Process, ProcessSummary, TypedLink
from api_schemas.options import FILE_FORMATS, PRODUCT_SUFFIXES, PRODUCT_TYPES, RESULT_TYPES
from service.middleware.auth_and_limits import OGC


def summary(base_url: str) -> ProcessSummary:
    url = f"{base_url}{OGC}/processes/{PROCESS_ID}"
    return ProcessSummary(
        id=PROCESS_ID,
        version=version("tilelabel"),
        title="Label a LiDAR tile",
        description="Gives the same points with ASPRS classes, and on request terrain models and a STAC item.",
        job_control_options=["async-execute", "dismiss"],
        output_transmission=["reference"],
        links=[TypedLink(href=url, rel="self"), TypedLink(href=f"{url}/execution", rel=f"{RELATIONS}/execute")],
    )


def description(base_url: str) -> Process:
    return Process(**dict(summary(base_url)), inputs=_inputs(), outputs=_outputs())


def execute_schema() -> dict[str, Any]:
    """In one piece, since FastAPI collects no definitions for a body that its route reads itself."""
    schema = Execute.model_json_schema(ref_template="{model}")
    definitions = schema.pop("$defs")

    def inline(part: Any) -> Any:
        if isinstance(part, dict):
            whole = definitions.get(part.get("$ref"), {}) | part
            return {key: inline(value) for key, value in whole.items() if key != "$ref"}
        return list(map(inline, part)) if isinstance(part, list) else part

    return inline(schema)


def _inputs() -> dict[str, dict[str, Any]]:
    options = JobOptions.model_json_schema()["properties"]
    cloud = {"oneOf": [_file(RESULT_TYPES[each]) for each in FILE_FORMATS]}
    return {
        name: {
            "title": name.replace("_", " ").capitalize(),
            "description": field.description,
            "minOccurs": int(field.is_required()),
            "maxOccurs": 1,
            "schema": _without_null(options[name]) if name in options else cloud,
        }
        for name, field in sorted(Inputs.model_fields.items(), key=lambda item: item[0] in options)
    }


def _outputs() -> dict[str, dict[str, Any]]:
    clouds = [_file(kind) for kind in RESULT_TYPES.values()]
    report = {"type": "object", "contentMediaType": "application/json"}
    outputs = {
        "result": {"description": "The labelled points, in the `output_format`.", "schema": {"oneOf": clouds}},
        "metrics": {"description": "Points per class, and scores if there are true classes.", "schema": report},
    }
    for key, kind in PRODUCT_TYPES.items():
        made = f"The {PRODUCT_SUFFIXES[key]} file. It is made if `outputs` or the input `products` names it."
        outputs[key] = {"description": made, "schema": _file(kind)}
    return {key: {"title": key, **output} for key, output in outputs.items()}


def _file(media_type: str) -> dict[str, str]:
    return {"type": "string", "contentEncoding": "base64", "contentMediaType": media_type}


def _without_null(schema: dict[str, Any]) -> dict[str, Any]:
    """The standard's dialect of JSON Schema has no null: an input is left out instead."""
    merged = schema | next((each for each in schema.get("anyOf", []) if each["type"] != "null"), {})
    return {
        key: value
        for key, value in merged.items()
        if key not in ("anyOf", "title", "description") and value is not None
    }
