"""`--workers` and `--scheduler`."""

import typer

from enface.errors import ConfigError
from enface.executors import dask_cluster, local_processes
from enface.pipeline import Pipeline


def share_out(context: typer.Context, model: Pipeline, workers: int | None, scheduler: str | None) -> None:
    """Have the model scan in other processes or on a cluster until the command ends."""
    if workers and scheduler:
        raise ConfigError("--workers cannot go with --scheduler")
    if scheduler:
        model.executor, model.threads = context.with_resource(dask_cluster(scheduler))
    elif workers:
        model.executor, model.threads = context.with_resource(local_processes(workers))
