"""The pages that the service shows to a browser. None of them needs the network.

Importing this module loads matplotlib, so the routes do that on a thread, when a page is wanted.
"""

import contextlib
import json
import shlex
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from widemargin.experiments import summary
from widemargin.experiments.experiment import Experiment
from widemargin.experiments.schema import LogError
from widemargin.plots.experiment import experiment_report
from widemargin.plots.page import Page
from widemargin.readers.names import listing
from widemargin.serving import openapi
from widemargin.serving.service import Service
from widemargin.training.explain.summary import describe_model
from widemargin.training.findings import purpose
from widemargin.training.provenance import info
from widemargin.training.summary import Listing

MOST_FIELDS = 40  # columns in the form; a wider row is edited as JSON
MOST_CHANGES = 10  # of the input, that a page names
_RECORDED = ("Classes", "Model", "Split", "Held out", "Updates")  # of what `info` shows
_HEADERS = {"X-Frame-Options": "DENY", "Cache-Control": "no-store"}
_ERROR_SOURCES = {"request": "failed request", "challenger": "failure of the challenger"}


def home_page(request: Request, service: Service) -> Response:
    """Show what the model is, a form to try a row, the experiment and the API."""
    model, experiment = service.deployment.current, None
    with contextlib.suppress(LogError):  # the warnings say why
        experiment = service.read_experiment() if service.log else None
    page = Page(
        title=f"{service.name}, served by widemargin",
        lead=purpose(model.predictor.task),
        warnings=_warnings(service, experiment),
        facts=_model_facts(service),
        links={"Try a row": "#try", "Experiment": "#experiment", "API": "#api"},
    )
    few = len(model.columns) <= MOST_FIELDS and not model.takes_pictures
    content = page.html(
        "serving/home.html",
        model=model,
        columns=model.columns if few else [],
        example=json.dumps(model.example, ensure_ascii=False),
        headline=experiment and summary.headline(experiment),
        logged=service.log is not None,
        commands=_commands(service),
        api=_api_listings(openapi.document(request.app, service), service.name),
    )
    return HTMLResponse(content, headers=_HEADERS)


def experiment_page(service: Service, test: int | None) -> Response:
    """Show one test, by default the running one, with links to all others."""
    experiment, history = service.read_history(test)
    page = experiment_report(experiment, history, link="experiment?test={}".format)
    links = {"The model": ".", "These figures as JSON": f"experiment.json?test={experiment.number}"}
    if test is None:
        page = replace(page, warnings=_warnings(service, experiment))
    else:
        links["The running test"] = "experiment"
    return HTMLResponse(replace(page, links=links).html(), headers=_HEADERS | {"Refresh": "30"})


def error_page(request: Request, error: HTTPException) -> Response:
    """Show an error, with a way back."""
    title = f"{error.status_code} {HTTPStatus(error.status_code).phrase}"
    home = "../" * (request.scope["path"].count("/") - 1) or "."
    page = Page(title=title, warnings=[error.detail], links={"The service's page": home})
    return HTMLResponse(page.html(), error.status_code, _HEADERS | dict(error.headers or {}))


def _warnings(service: Service, experiment: Experiment | None) -> list[str]:
    """List the log's warnings, with this worker's own where they are newer or say more."""
    found = [f"Predictions are being refused. {service.fault}"] if service.fault else []
    found += service.warnings
    found += [f"Changed input: {change}" for change in service.input_changes()[:MOST_CHANGES]]
    if experiment is not None:
        found += summary.warnings(replace(experiment, warnings=[]))
    elif failures := service.unlogged_failures:
        found.append(summary.describe_failed_requests(failures))
    latest = dict(service.latest_errors)
    return found + [f"The last {_ERROR_SOURCES[key]}: {text}" for key, text in latest.items()]


def _model_facts(service: Service) -> dict[str, str]:
    model, challenger = service.deployment.current, service.deployment.challenger
    facts = {"File": f"{model.path.name}, version {model.version}"}
    record = describe_model(info(model.fitted))
    facts |= {name: record[name] for name in _RECORDED if name in record}
    if model.positive is not None:
        facts["Class to find"] = model.positive
    if model.takes_pictures:
        facts["Reads"] = "a picture"
    elif model.columns:
        facts["Reads"] = listing([column.name for column in model.columns], MOST_FIELDS)
    else:
        facts["Reads"] = f"{model.predictor.schema.width:,} numbers by their index"
    facts["Input"] = "the latest rows are compared with the training data"
    if model.watch.profile is None:
        facts["Input"] = "not watched, since the model has no profile of its training data"
    facts["Answers with"] = ", ".join(model.example_outputs)
    if challenger is not None:
        facts["Challenger"] = f"{challenger.path.name}, version {challenger.version}"
    elif service.settings.challenger is not None:
        waiting = f"none; a test begins when {service.settings.challenger} holds another model"
        facts["Challenger"] = waiting
    return facts


def _commands(service: Service) -> dict[str, str]:
    """Write the options of a curl command for each route. The page's script adds its address."""
    model = service.deployment.current
    token = '-H "Authorization: Bearer $WIDEMARGIN_TOKEN" ' if service.settings.token else ""
    bodies: dict[str, Any] = {"predict": {"rows": [model.example], "unit": "user-7"}}
    if service.log is not None:
        bodies["feedback"] = {"id": "ID", "label": model.example_outputs["label"].tolist()[0]}
    return {
        route: f"{token}-d {shlex.quote(json.dumps(body, ensure_ascii=False))}"
        for route, body in bodies.items()
    }


def _api_listings(document: dict[str, Any], name: str) -> list[Listing]:
    """Tabulate the routes and the fields of the main messages, from the OpenAPI document."""
    paths, schemas = document["paths"], document["components"]["schemas"]
    routes = [
        [f"{method.upper()} {path.replace('{name}', name)}", operations[method]["description"]]
        for path, operations in paths.items()
        for method in ("post", "get")
        if method in operations
    ]
    messages = {
        "A request to /predict": openapi.body_of(paths["/predict"])["schema"],
        "Each of its predictions": schemas["Prediction"],
        "A request to /feedback": schemas["Outcome"],
    }
    return [Listing("Routes", ["", ""], routes)] + [
        Listing(title, ["", ""], [[k, v["description"]] for k, v in schema["properties"].items()])
        for title, schema in messages.items()
    ]
