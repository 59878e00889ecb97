"""Running independent pieces of work on a Dask cluster.

In QGIS this package lies inside the plugin's folder, and on a worker it stands alone, so its
classes have two names. Work and results therefore travel as bytes that each side reads under its
own name, and the scheduler needs none of our code. Like everything in Dask these are pickles, so
the user must trust the cluster.
"""

from __future__ import annotations

import io
import pickle  # nosec B403
import pkgutil
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import replace
from functools import lru_cache, partial
from importlib.util import find_spec
from typing import Any, Callable, TypeVar

from . import __version__
from .errors import UserError
from .progress import Progress
from .threads import in_order, single_threaded_blas

Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECT_SECONDS = 10
NO_WORKER_SECONDS = 30
_PACKAGE = "rs_learning_plugin"
_INSTALL = f"Install rs-learning-plugin {__version__} on every worker."


def map_on_cluster(
    address: str, function: Callable[[Item], Result], items: Sequence[Item], progress: Progress
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order. Dask redoes the work of a lost worker."""
    with closing(_connect(address)) as client:
        from distributed import KilledWorker

        job = pickle.dumps(function)

        def submit(item: Item) -> Any:
            task = _Task(_Entry(), __version__, job, pickle.dumps(item))
            return client.submit(pickle.loads, pickle.dumps(task), pure=False)  # nosec B301

        try:
            _check_versions(client.get_versions(), address)
            threads = sum(client.nthreads().values())
            progress.info(f"Working on {address}, which has {threads} threads.")
            progress = replace(progress, threads=max(threads, progress.threads))
            yield from in_order(submit, partial(_wait, client, progress), items, progress)
        except ImportError as error:
            raise UserError(f"A worker of {address} reports: {error}. {_INSTALL}") from error
        except KilledWorker as error:
            raise UserError(f"Workers of {address} keep dying. Give them more memory.") from error
        except (OSError, CancelledError) as error:
            raise UserError(f"Lost the connection to the Dask scheduler {address}.") from error


def _connect(address: str) -> Any:
    if find_spec("distributed") is None:
        raise UserError(
            "A Dask scheduler needs the Python package 'distributed' on this computer, in the "
            "cluster's version. Install it, or leave the scheduler address empty."
        )
    from distributed import Client

    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise UserError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Check that it runs, and that "
            "the address is the one it printed, such as tcp://10.0.0.5:8786."
        ) from error


def _check_versions(versions: dict[str, Any], address: str) -> None:
    ours = versions["client"]["packages"]["distributed"]
    others = {f"The scheduler {address}": versions["scheduler"]}
    others |= {f"The worker {name}": each for name, each in versions["workers"].items()}
    for name, each in others.items():
        if (theirs := each["packages"]["distributed"]) != ours:
            raise UserError(
                f"{name} has Dask {theirs}, and this computer has {ours}. Use one version on all."
            )


def _wait(client: Any, progress: Progress, future: Any) -> Any:
    import distributed

    last_seen = time.monotonic()
    while True:
        try:
            future.exception(timeout=0.5)
            break
        except distributed.TimeoutError:
            progress.check()
        if client.nthreads():
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > NO_WORKER_SECONDS:
            raise UserError("The Dask scheduler has no workers. Start some with `dask worker`.")
    result = future.result()
    if isinstance(result, str):
        raise UserError(f"A Dask worker reports: {result}")
    return _load(result)


def run_on_worker(version: str, job: bytes, item: bytes) -> bytes | str:
    """The result, or a message. Keep this name and these arguments: other releases call it."""
    if version != __version__:
        return (
            f"it has RS Learning {__version__}, and the job is from {version}. "
            "Use one version on all."
        )
    try:
        with single_threaded_blas():
            return pickle.dumps(_load_job(job)(_load(item)))
    except UserError as error:
        return str(error)


class _Task:
    """Unpickling it calls a function."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[object, ...]:
        return self._call


class _Entry:
    """Stands for the worker's own `run_on_worker`."""

    __call__ = staticmethod(run_on_worker)

    def __reduce__(self) -> tuple[object, ...]:
        return pkgutil.resolve_name, (f"{_PACKAGE}.cluster:run_on_worker",)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        _, is_ours, inner = module.rpartition(_PACKAGE)
        return super().find_class(f"{__package__}{inner}" if is_ours else module, name)


def _load(content: bytes) -> Any:
    return _Unpickler(io.BytesIO(content)).load()


_load_job = lru_cache(maxsize=1)(_load)  # the raster stays open between blocks
