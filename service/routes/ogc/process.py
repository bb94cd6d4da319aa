"""The description of the one process, `label`, built from the pydantic models that also check its inputs."""

from importlib.metadata import version
from typing import Any

from api_schemas.job import JobOptions
from api_schemas.ogc import PROCESS_ID, RELATIONS, Execute, Inputs, Process, ProcessSummary, TypedLink
from api_schemas.options import INPUT_TYPES, PRODUCT_SUFFIXES, PRODUCT_TYPES, RESULT_TYPES
from service.paths import OGC


def process_summary(base_url: str) -> ProcessSummary:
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


def process_description(base_url: str) -> Process:
    return Process(**dict(process_summary(base_url)), inputs=_inputs(), outputs=_outputs())


def execute_schema() -> dict[str, Any]:
    """The JSON Schema of an execute request, with all references inlined.

    FastAPI collects no definitions for a body that its route reads itself.
    """
    schema = Execute.model_json_schema(ref_template="{model}")
    definitions = schema.pop("$defs")

    def inline(node: Any) -> Any:
        if isinstance(node, list):
            return [inline(item) for item in node]
        if isinstance(node, dict):
            resolved = definitions.get(node.get("$ref"), {}) | node
            return {key: inline(value) for key, value in resolved.items() if key != "$ref"}
        return node

    return inline(schema)


def _inputs() -> dict[str, dict[str, Any]]:
    """The description of each input by name: the files first, then the options."""
    option_schemas = JobOptions.model_json_schema()["properties"]
    cloud_schema = {"oneOf": [_file_schema(media_type) for media_type in INPUT_TYPES.values()]}
    schemas = {name: cloud_schema for name in Inputs.model_fields if name not in option_schemas}
    for name, schema in option_schemas.items():
        schemas[name] = _without_null(schema)

    inputs = {}
    for name, schema in schemas.items():
        field = Inputs.model_fields[name]
        inputs[name] = {
            "title": name.replace("_", " ").capitalize(),
            "description": field.description,
            "minOccurs": 1 if field.is_required() else 0,
            "maxOccurs": 1,
            "schema": schema,
        }
    return inputs


def _outputs() -> dict[str, dict[str, Any]]:
    """The description of each output by name."""
    cloud_schema = {"oneOf": [_file_schema(media_type) for media_type in RESULT_TYPES.values()]}
    report_schema = {"type": "object", "contentMediaType": "application/json"}
    outputs = {
        "result": {"description": "The labelled points, in the `output_format`.", "schema": cloud_schema},
        "metrics": {"description": "Points per class, and scores if there are true classes.", "schema": report_schema},
    }
    for key, media_type in PRODUCT_TYPES.items():
        description = f"The {PRODUCT_SUFFIXES[key]} file. It is made if `outputs` or the input `products` names it."
        outputs[key] = {"description": description, "schema": _file_schema(media_type)}
    return {key: {"title": key, **output} for key, output in outputs.items()}


def _file_schema(media_type: str) -> dict[str, str]:
    return {"type": "string", "contentEncoding": "base64", "contentMediaType": media_type}


def _without_null(schema: dict[str, Any]) -> dict[str, Any]:
    """An option's schema in the standard's dialect of JSON Schema, which has no null: an input is left out instead."""
    alternatives = [option for option in schema.get("anyOf", []) if option["type"] != "null"]
    merged = schema | alternatives[0] if alternatives else schema
    dropped_keys = ("anyOf", "title", "description")
    return {key: value for key, value in merged.items() if key not in dropped_keys and value is not None}
