"""An ordered parallel map on a Dask cluster."""

import hashlib
import pickle
import pkgutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import hypermargin
from hypermargin.core.errors import HypermarginError, InputError, import_extra
from hypermargin.core.threads import limit_threads

CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 60


def check_cluster(scheduler: str) -> None:
    """Raise `InputError` unless `scheduler` answers, and all its processes have this package."""
    list(map_on_cluster(print, None, [], scheduler))


def map_on_cluster(
    function: Callable[..., Any],
    shared_argument: Any,
    jobs: Iterable[tuple[Any, ...]],
    scheduler: str,
) -> Iterator[Any]:
    """Yield ``function(shared_argument, *job)`` for each job in order, with a bounded queue."""
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(
            scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler`, "
            "and give the address that it prints."
        ) from error

    def call_cluster(method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call `method`, which uses `client`, and replace a failure with its cause."""
        try:
            return method(*arguments, **options)
        except HypermarginError:
            raise
        except Exception as error:
            raise _explain_failure(error, client, scheduler) from error

    with client:
        call_cluster(_check_packages, client, scheduler)
        # A task, unlike scattered data, is recomputed if the worker that stores it dies.
        shared = call_cluster(
            client.submit, pickle.loads, pickle.dumps(shared_argument), pure=False
        )
        task = _run_task, _hash_source(), function, shared
        pending: deque[Any] = deque()
        for job in jobs:
            pending.append(call_cluster(client.submit, *task, *job, pure=False))
            if len(pending) > 2 * max(1, sum(call_cluster(client.nthreads).values())):
                yield call_cluster(_wait_for_result, pending.popleft(), client, scheduler)
        while pending:
            yield call_cluster(_wait_for_result, pending.popleft(), client, scheduler)


@cache
def _hash_source() -> str:
    """Return a digest of the package's code, since two commits can share a version number."""
    paths = sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix)
    source = "".join(path.read_text(encoding="utf-8") for path in paths)
    return hashlib.sha256(source.encode()).hexdigest()


def _run_task(source_hash: str, function: Callable[..., Any], *arguments: Any) -> Any:
    if source_hash != _hash_source():  # also covers a worker that joined after `_check_packages`
        raise _make_package_error("A Dask worker", "has another build of hypermargin")
    with limit_threads(1):  # the worker runs a task on each of its threads
        return function(*arguments)


def _check_packages(client: Any, scheduler: str) -> None:
    # A function of the standard library runs where the package is missing.
    query = pkgutil.resolve_name, "hypermargin:__version__"
    try:
        versions = {f"The Dask scheduler at {scheduler}": client.run_on_scheduler(*query)}
    except (ImportError, AttributeError) as error:
        versions = {f"The Dask scheduler at {scheduler}": error}
    for address, version in client.run(*query, on_error="return").items():
        if not isinstance(version, OSError):  # a worker that has just died
            versions[f"The Dask worker at {address}"] = version
    for process, version in versions.items():
        if isinstance(version, Exception):
            raise _make_package_error(process, f"cannot import hypermargin ({version})")
        if version != hypermargin.__version__:
            raise _make_package_error(process, f"has hypermargin {version}")


def _make_package_error(process: str, problem: str) -> InputError:
    return InputError(
        f"{process} {problem}. Install the same package as here, hypermargin "
        f"{hypermargin.__version__}, for the scheduler and every worker, and restart them."
    )


def _wait_for_result(future: Any, client: Any, scheduler: str) -> Any:
    """Return the result of `future`, waiting for as long as the cluster has a worker."""
    while True:
        try:
            return future.result(timeout=WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            if not client.nthreads():
                raise InputError(
                    f"The Dask scheduler at {scheduler} has no workers. "
                    f"Start some with `dask worker {scheduler}`."
                ) from None


def _explain_failure(error: Exception, client: Any, scheduler: str) -> HypermarginError:
    from distributed import KilledWorker

    if isinstance(error, KilledWorker):
        return HypermarginError(
            f"The workers of {scheduler} died repeatedly on one tile. "
            "Give them more memory, or set a smaller memory budget."
        )
    try:
        if client.status != "running":
            raise ConnectionError
        _check_packages(client, scheduler)
    except InputError as package_error:
        return package_error
    except Exception:
        return HypermarginError(
            f"The connection to the Dask scheduler at {scheduler} was lost. "
            "Check its log, restart it, and run the job again."
        )
    return HypermarginError(
        f"A task failed on the Dask cluster at {scheduler}: {type(error).__name__}: {error}. "
        "Check that its workers have the same libraries and files as this machine."
    )
