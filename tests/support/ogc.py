"""Requests of OGC API - Processes."""

EXECUTION = "/ogc/processes/label/execution"


def execute(service, inputs, **rest):
    """The URL of a new job. `rest` holds the request's other members, such as `outputs`."""
    answer = service.http.post(EXECUTION, json={"inputs": inputs, **rest})
    assert answer.status_code == 201, answer.text
    return answer.headers["location"]
