"""What --gpus and --cluster ask for. Imports no Dask, so that bad input is turned down at once."""

import os
import re
from collections.abc import Iterable
from importlib.util import find_spec

from explorer.model.errors import ExplorerError, InputError

Gpus = str | int | Iterable[int]

REPLAYING_WORKERS = 2  # what "all" means where there is no GPU to count
MAX_REPLAYING_WORKERS = 64


def check_choice(gpus: Gpus | None, cluster: str | None) -> None:
    if gpus is not None and cluster is not None:
        raise InputError("give --gpus or --cluster, not both: on a cluster, each worker uses the GPU that it sees")
    if cluster is not None and not re.fullmatch(r"((tcp|tls)://)?[^\s/]+:[0-9]{1,5}", cluster):
        raise InputError(f"--cluster is {cluster!r}, but must be a Dask scheduler's address, as in tcp://HOST:8786")
    if not (find_spec("distributed") and find_spec("cryptography")):
        raise ExplorerError(
            "--gpus and --cluster need Dask and cryptography: install the cluster extra, as in pip install '.[cluster]'"
        )


def parse_gpus(gpus: Gpus) -> list[int] | None:
    """Return the GPU numbers of --gpus, or None for all."""
    text = ",".join(map(str, gpus)) if isinstance(gpus, Iterable) and not isinstance(gpus, str) else str(gpus)
    if text.strip().lower() == "all":
        return None
    if not re.fullmatch(r" *[0-9]{1,4} *(, *[0-9]{1,4} *)*", text):
        raise InputError(f"--gpus is {text!r}, but must be all, or numbers as in 0,1")
    numbers = [int(word) for word in text.split(",")]
    if len(set(numbers)) < len(numbers):
        raise InputError(f"--gpus is {text!r}, which names a GPU twice")
    return numbers


def cuda_names(numbers: list[int] | None, count: int) -> list[str]:
    """Return each worker's CUDA_VISIBLE_DEVICES. The numbers count among the GPUs that the user left visible."""
    own = os.environ.get("CUDA_VISIBLE_DEVICES")
    under = "" if own is None else f" under CUDA_VISIBLE_DEVICES={own}"
    if not count:
        raise ExplorerError(f"there is an NVIDIA driver, but no GPU can be used{under}")
    if numbers and max(numbers) >= count:
        raise InputError(f"--gpus names GPU {max(numbers)}, but the last one{under} is {count - 1}")
    names = [name.strip() for name in own.split(",")] if own else [str(number) for number in range(count)]
    return [names[number] for number in numbers or range(count)]


def replaying_names(numbers: list[int] | None) -> list[str]:
    """Return CUDA_VISIBLE_DEVICES for as many workers as were asked for, with no GPU for any."""
    if numbers and len(numbers) > MAX_REPLAYING_WORKERS:
        raise InputError(f"--gpus asks for {len(numbers)} replaying workers, and the most is {MAX_REPLAYING_WORKERS}")
    return [""] * (len(numbers) if numbers else REPLAYING_WORKERS)
