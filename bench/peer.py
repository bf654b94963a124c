"""One rank of PyTorch training a job's model on random data. Rank 0 prints its speed as JSON."""

import argparse
import contextlib
import inspect
import itertools
import json
import resource
import struct
import sys
import time
import timeit
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import Tensor, distributed
from torch.amp.autocast_mode import autocast
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook
from torch.nn.parallel import DistributedDataParallel

import torch_job

WARM_UP_STEPS = 5  # they hold the compilation, and DDP's reordering of its buckets
DEFAULT_SAMPLE_COUNT = 8192
PEAK_SIDE, PEAK_TRIES = 1024, 8


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", type=Path)
    parser.add_argument("--steps", type=int, required=True, help="how many to time")
    parser.add_argument(
        "--on-request", action="store_true", help="time them, and the peak, for each input line"
    )
    parser.add_argument("--mode", choices=("eager", "compiled", "graphed"), default="eager")
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    parser.add_argument("--model", type=Path, help="Lockstep's model of the job, to check against")
    parser.add_argument("--power-sgd", type=int, metavar="RANK", help="compress the gradients")
    parser.add_argument("--rank", type=int, default=0)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--rendezvous", type=Path, help="a new file, the same for all ranks")
    return parser.parse_args()


def check_same_model(model: torch_job.Model, path: Path) -> None:
    with path.open("rb") as file:
        header = json.loads(file.read(*struct.unpack("<Q", file.read(8))))
    theirs = {(name, tuple(header[name]["shape"])) for name in header if name != "__metadata__"}
    ours = {(name, tuple(tensor.shape)) for name, tensor in model.tensors().items()}
    if ours != theirs:
        sys.exit(f"only PyTorch has {sorted(ours - theirs)}; only {path}, {sorted(theirs - ours)}")


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x


def parts_of_minibatches(
    job: torch_job.Job, device: torch.device, rank: int, ranks: int
) -> Iterator[dict[str, Tensor]]:
    """This rank's part of each shuffled minibatch. All are whole, so nothing compiles twice."""
    size = job["training"]["minibatch"]
    source = job["data"]["train"][0]
    count = max(size, source.get("count", DEFAULT_SAMPLE_COUNT))
    inputs = torch_job.random_inputs(job, count, source.get("length"))
    data = {k: channels_last(x.to(device)) for k, x in inputs.items()}
    while True:
        order = torch.randperm(count, device=device)
        for start in range(0, count - size + 1, size):
            part = order[start : start + size].tensor_split(ranks)[rank]
            yield {name: channels_last(x[part]) for name, x in data.items()}


def set_up(job: torch_job.Job, arguments: argparse.Namespace) -> torch.device:
    precision = job.get("precision", "float32")
    if precision not in ("float32", "float64", "tf32", "bfloat16"):
        sys.exit(f"the peer has no counterpart to the precision {precision}")
    torch.set_default_dtype(torch.float64 if precision == "float64" else torch.float32)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    # float32 means the same on both sides.
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    if arguments.ranks > 1:
        distributed.init_process_group(
            "gloo", arguments.rendezvous.as_uri(), world_size=arguments.ranks, rank=arguments.rank
        )
    return torch.device("cuda" if arguments.device == "gpu" else "cpu")


def tuned(model: torch_job.Model, arguments: argparse.Namespace) -> Any:
    result: Any = model
    if arguments.ranks > 1:
        # Running statistics need not travel at each step. The option's name depends on the version.
        known = inspect.signature(DistributedDataParallel).parameters
        sync = "forward_sync_buffers" if "forward_sync_buffers" in known else "broadcast_buffers"
        options: dict[str, Any] = {"gradient_as_bucket_view": True, sync: False}
        if arguments.power_sgd:  # under gloo, the hooks of two buckets mix their messages up
            options["bucket_cap_mb"] = 1 << 10
        result = DistributedDataParallel(model, **options)
    if arguments.power_sgd:
        state = powerSGD_hook.PowerSGDState(None, arguments.power_sgd, start_powerSGD_iter=2)
        result.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    if arguments.mode == "eager":
        return result
    mode = "reduce-overhead" if arguments.mode == "graphed" else "default"
    return torch.compile(result, mode=mode, dynamic=False)  # type: ignore[attr-defined, unused-ignore]


def product_rate() -> float:
    """This core's best FLOP/s in a large matrix product."""
    a, b, product = (torch.rand(PEAK_SIDE, PEAK_SIDE) for _ in range(3))
    seconds = timeit.repeat(lambda: torch.mm(a, b, out=product), number=1, repeat=PEAK_TRIES)
    return 2 * PEAK_SIDE**3 / min(seconds)


def main() -> None:
    arguments = parse_arguments()
    job = yaml.safe_load(arguments.job.read_text())
    device = set_up(job, arguments)
    model = torch_job.Model(job)
    if arguments.model:
        check_same_model(model, arguments.model)
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
    forward = tuned(model, arguments)
    optimizer = torch_job.build_optimizer(job, model.parameters(), fused=True)
    parts = parts_of_minibatches(job, device, arguments.rank, arguments.ranks)
    mixed = job.get("precision") == "bfloat16"

    def train(steps: int) -> float:
        for part in itertools.islice(parts, steps):
            optimizer.zero_grad()
            with autocast(device.type, torch.bfloat16) if mixed else contextlib.nullcontext():
                loss = forward(part)
            loss.backward()
            optimizer.step()
        last_loss = float(loss.detach())  # waits for a GPU
        if arguments.ranks > 1:
            distributed.barrier()
        return last_loss

    train(WARM_UP_STEPS)
    if arguments.on_request and arguments.rank == 0:
        print("{}", flush=True)
    for _ in sys.stdin if arguments.on_request else [""]:
        start = time.perf_counter()
        loss = train(arguments.steps)
        seconds = time.perf_counter() - start
        result = {
            "samples_per_second": arguments.steps * job["training"]["minibatch"] / seconds,
            "loss": loss,
            "parameters": sum(parameter.numel() for parameter in model.parameters()),
            "peak_memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
            "torch": torch.__version__,
            "gpu": torch.cuda.get_device_name() if device.type == "cuda" else None,
        }
        if arguments.on_request and device.type == "cpu":
            result["peak_flops"] = product_rate() * arguments.ranks
        if arguments.rank == 0:
            print(json.dumps(result), flush=True)
    if arguments.ranks > 1:
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
