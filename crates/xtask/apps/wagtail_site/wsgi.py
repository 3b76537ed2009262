"""Wagtail with sqlcommenter, and a log of each request's queries, which `truth.py` describes.

The log is written at exit, so that writing it adds no pause to the traffic.
"""

# mypy: disable-error-code="import-not-found,import-untyped"

import atexit
import json
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from django.core.wsgi import get_wsgi_application
from django.db import connection
from opentelemetry import trace
from opentelemetry.instrumentation.django import DjangoInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from psycopg import ServerCursor
from psycopg.pq.abc import PGresult

LIBRARIES = ("/django/", "/opentelemetry/", "/modelcluster/", "/taggit/", __file__)

requests: list[dict[str, Any]] = []
results_of_cursors: dict[str, list[PGresult]] = {}


def application(environ: dict[str, Any], start_response: Callable[..., Any]) -> Any:
    requests.append({"page": environ["RAW_URI"], "calls": []})
    return site(environ, start_response)


def log_call(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: Any) -> Any:
    outcome = execute(sql, params, many, context)
    cursor = context["cursor"].cursor
    results = [cursor.pgresult]
    if isinstance(cursor, ServerCursor):
        results = results_of_cursors[cursor.name] = []
    sent = connection.ops.last_executed_query(cursor, sql, params)
    requests[-1]["calls"].append({"sql": sent, "rows": results, **call_site()})
    return outcome


def log_fetch(cursor: Any, size: int = 0) -> Any:
    rows = fetchmany(cursor, size)
    results_of_cursors[cursor.name].append(cursor.pgresult)
    return rows


def call_site() -> dict[str, Any]:
    places: set[tuple[str, int]] = set()
    source: list[str] = []
    for frame, line in traceback.walk_stack(sys._getframe()):
        file = frame.f_code.co_filename
        # All templates run through the same lines of Python, so the tag is the place.
        if frame.f_code.co_name == "render_annotated":
            node = frame.f_locals["self"]
            if getattr(node, "token", None):
                file, line = str(node.origin.template_name), node.token.lineno
                places.add((file, id(node)))
        places.add((file, line))
        if len(source) < 6 and not any(library in file for library in LIBRARIES):
            source.append(f"{file.rpartition('site-packages/')[2]}:{line}")
    return {"site": hash(frozenset(places)), "source": source}


def values(result: PGresult, row: int) -> list[str]:
    return [(result.get_value(row, column) or b"").decode() for column in range(result.nfields)]


@atexit.register
def write_log() -> None:
    with open(os.environ["QUERY_LOG"], "w") as log:
        for request in requests:
            for call in request["calls"]:
                results = filter(None, call["rows"])
                call["rows"] = [values(one, row) for one in results for row in range(one.ntuples)]
            print(json.dumps(request), file=log)


trace.set_tracer_provider(TracerProvider())
DjangoInstrumentor().instrument(is_sql_commentor_enabled=True)
site = get_wsgi_application()
connection.execute_wrappers.append(log_call)
fetchmany = ServerCursor.fetchmany
ServerCursor.fetchmany = log_fetch  # type: ignore[method-assign,assignment]
