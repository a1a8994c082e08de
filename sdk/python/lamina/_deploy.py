"""Loads a converted model into a session of the server."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from lamina._command import StrPath
from lamina._errors import LaminaError, ServerError
from lamina._plan import Plan, read_plan
from lamina._session import Connection, Session, unused_name

# The answers of `table.tableExists`, besides 0.
_IN_SESSION, _PROMOTED = 1, 2


@dataclass(frozen=True)
class Deployment:
    """The tables of a loaded model: `model` and `initWeights` of `deepLearn.dlScore`."""

    model: str
    weights: str


def tables_of(plan: Plan, name: str | None) -> Deployment:
    model = name or plan.model
    return Deployment(model, f"{model}_weights")


def deploy(
    conn: Connection,
    layers_json: StrPath,
    *,
    caslib: str | None = None,
    weights_path: str | None = None,
    name: str | None = None,
    gpu: bool = False,
) -> Deployment:
    """Build the model on a `swat.CAS` connection and import its weights.

    The weights file must already be on the server, at `weights_path` in `caslib`; the defaults are
    the file's own name and the active caslib. A model of the same `name` is replaced.
    Raises ServerError if a call fails, and then leaves the session's tables as they were.
    """
    plan = read_plan(layers_json)
    tables = tables_of(plan, name)
    with Session(conn) as session:
        session.load("deepLearn")
        labels = _upload_labels(session, plan.labels) if plan.labels else None
        with _replacing(session, tables.model, tables.weights):
            session.call(
                "deepLearn.buildModel", model={"name": tables.model, "replace": True}, type="CNN"
            )
            for entry in plan.layers:
                session.call(
                    "deepLearn.addLayer",
                    entry["name"],
                    model=tables.model,
                    name=entry["name"],
                    layer=entry["layer"],
                    srcLayers=entry.get("srcLayers") or None,
                )
            session.call(
                "deepLearn.dlImportModelWeights",
                weights_path or plan.weights,
                model=tables.model,
                modelWeights={"name": tables.weights, "replace": True},
                formatType="KERAS",
                weightFilePath=weights_path or plan.weights,
                caslib=caslib,
                labelTable=labels,
                dataSpecs=plan.data_specs,
                gpuModel=gpu or None,
            )
    return tables


def _upload_labels(session: Session, labels: list[str]) -> str:
    width = max(len(label.encode()) for label in labels)
    return session.upload(
        ["label_id", "label"],
        enumerate(labels),
        [{"name": "label_id", "type": "int64"}, {"name": "label", "type": "char", "length": width}],
    )


@contextmanager
def _replacing(session: Session, *tables: str) -> Iterator[None]:
    """Keep the tables under other names while the body makes new ones; undo all if it fails."""
    kept = []
    with ExitStack() as undo:
        for table in tables:
            scope = session.call("table.tableExists", table, name=table)["exists"]
            if scope == _PROMOTED:
                raise LaminaError(
                    f"the table {table!r} is promoted, so others may be using it; "
                    "drop it, or pass another name"
                )
            if scope == _IN_SESSION:
                kept.append(unused_name())
                session.call("table.alterTable", table, name=table, rename=kept[-1])
                undo.callback(_restore, session, kept[-1], table)
            undo.callback(session.discard, table)
        yield
        undo.pop_all()
    for table in kept:
        session.discard(table)


def _restore(session: Session, kept: str, table: str) -> None:
    try:
        session.call("table.alterTable", kept, name=kept, rename=table)
    except ServerError as error:
        warnings.warn(f"the earlier {table!r} is now {kept!r}: {error}", RuntimeWarning, 2)
