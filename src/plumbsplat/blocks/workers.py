"""Who does the blocks' jobs: this process, one after another, or a Ray cluster."""

import logging
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias
from unittest import mock

from plumbsplat.device import restart_device, use_device
from plumbsplat.errors import InputError
from plumbsplat.extras import require

OnProgress: TypeAlias = Callable[[float], None]
Job: TypeAlias = Callable[[OnProgress], None]
"""It leaves its result in the store, so it may be run again."""

_BLOCK_BYTES = 4e9
"""What a worker on a CPU may need."""
_RETRIES = 5


class Workers:
    """This process alone."""

    def at_once(self, jobs: int) -> int:
        """How many of so many jobs run side by side."""
        return 1

    def devices(self) -> int:
        """The fewest jobs that keep all busy."""
        return 1

    def run(self, jobs: Sequence[Job], on_progress: OnProgress) -> None:
        def advance(before: int, done: float) -> None:
            on_progress((before + done) / len(jobs))

        for index, job in enumerate(jobs):
            job(partial(advance, index))


class _Cluster(Workers):
    """A job takes a GPU if the cluster has any, and otherwise an even share of the cores."""

    def __init__(self, device: str, folders: Sequence[Path]) -> None:
        self._device, self._folders = device, [folder.absolute() for folder in folders]

    def at_once(self, jobs: int) -> int:
        cores, gpus = self._shares(jobs)
        slots = sum(node.get("GPU", 0) if gpus else node["CPU"] // cores for node in _nodes())
        return max(min(int(slots), jobs), 1)

    def devices(self) -> int:
        return max(int(sum(node.get("GPU", 0) if self._shares(1)[1] else 1 for node in _nodes())), 1)

    def run(self, jobs: Sequence[Job], on_progress: OnProgress) -> None:
        import ray

        restart_device()  # a worker may need this one's memory, and need not compile what it has
        cores, gpus = self._shares(len(jobs))
        remote = ray.remote(num_cpus=cores, num_gpus=gpus, max_retries=_RETRIES)(_work)
        waiting = [remote.remote(job, self._device, cores, self._folders) for job in jobs]
        while waiting:
            done, waiting = ray.wait(waiting)
            try:
                ray.get(done)
            except (InputError, OSError) as error:  # Ray's copy has the worker's traceback for a message
                raise getattr(error, "cause", error) from None
            except (ray.exceptions.WorkerCrashedError, ray.exceptions.NodeDiedError, ray.exceptions.OutOfMemoryError):
                raise InputError(
                    f"a block's worker was lost {_RETRIES + 1} times, perhaps for want of memory; "
                    "--resume keeps the finished blocks, and more --blocks need less each"
                ) from None
            on_progress(1 - len(waiting) / len(jobs))

    def _shares(self, jobs: int) -> tuple[int, int]:
        """A job's cores and GPUs. Cores that memory or the number of jobs would leave idle go to the others."""
        nodes = _nodes() or [{"CPU": 1.0}]
        if self._device != "cpu" and any("GPU" in node for node in nodes):
            return 1, 1
        for_memory = max(-(-node["CPU"] // max(node.get("memory", 0) // _BLOCK_BYTES, 1)) for node in nodes)
        spare = sum(node["CPU"] for node in nodes) // max(jobs, 1)
        return max(int(min(max(for_memory, spare), *(node["CPU"] for node in nodes))), 1), 0


@contextmanager
def workers_at(address: str | None, device: str, folders: Sequence[Path]) -> Iterator[Workers]:
    """None is this process, and "local" a Ray of our own. Every node must see the `folders`, by the same paths."""
    if address is None:
        yield Workers()
        return
    require("ray", extra="ray", to="use --ray")
    with ExitStack() as stack:
        if address == "local":
            stack.enter_context(private_ray())
        import ray

        if not ray.is_initialized():  # a caller's own Ray is used as it is, and left running
            stack.callback(ray.shutdown)
            try:
                _knock(address)
                ray.init(address, include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
            except (OSError, ValueError) as error:
                raise InputError(
                    f"--ray {address}: no Ray answers there ({error}); give its HOST:PORT, auto or local"
                ) from error
        yield _Cluster(device, folders)


@contextmanager
def private_ray() -> Iterator[None]:
    """A Ray that is started meanwhile listens on loopback alone, and calls nobody.

    Its dashboard's process is not started at all: even with the dashboard and usage reports off, that process asks
    clouds' metadata servers where it is running.
    """
    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}  # the first, on Linux too
    with mock.patch.dict(os.environ, settings):
        from ray._private import node, ray_constants

        with (
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            mock.patch.object(node.Node, "start_api_server"),
        ):
            yield


def _knock(address: str) -> None:
    """Ray itself would go on trying a wrong address for many minutes."""
    if address not in ("local", "auto"):
        host, _, port = address.rpartition(":")
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()


def _nodes() -> list[dict[str, Any]]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]


def _work(job: Job, device: str, cores: int, folders: Sequence[Path]) -> None:
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"the node {socket.gethostname()} cannot see {folder}; put it on storage that all share")
    use_device(device, threads=cores)
    job(lambda done: None)
