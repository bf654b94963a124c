"""Times bench-lstmp on one core under Lockstep and under JAX, in turns, and compares the medians.

JAX's whole step is compiled: a lax.scan, its gradient and Adam. It is written as one would for
speed, with the input's products outside the scan, and the four gates in one product. It starts
from the model that Lockstep trained, and must first predict what Lockstep does.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
import yaml
from jax import numpy as jnp
from safetensors.numpy import load_file

import compare

JOB = compare.BENCH / "jobs" / "bench-lstmp.yaml"
GATES = ("input", "forget", "candidate", "output")
WARM_UP_STEPS = 5

Array = Any
Weights = dict[str, Array]


def scores(weights: Weights, words: Array) -> Array:
    """From words [time, batch] to scores [time, batch, labels]."""

    def of_gates(suffix: str) -> Array:
        return jnp.concatenate([weights[f"{gate}_{suffix}"] for gate in GATES])

    def factor(name: str) -> Array:
        return jax.nn.softplus(4 * weights[f"{name}.weight"]) / 4

    of_x = weights["x.weight"][words] @ of_gates("x.weight").T + of_gates("x.bias")
    recurrent, projection = of_gates("h.weight").T, weights["h.weight"].T
    (unnamed,) = (name for name in weights if name.startswith("stabilizer_"))
    hs, cs, c_now, last = map(factor, ("hs", "cs", "c_now", unnamed.removesuffix(".weight")))

    def step(state: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], Array]:
        h, c = state
        i, f, g, o = jnp.split(x + (hs * h) @ recurrent, len(GATES), axis=1)
        i = jax.nn.sigmoid(i + weights["input_peep"] * (cs * c))
        f = jax.nn.sigmoid(f + weights["forget_peep"] * (cs * c))
        c = f * c + i * jnp.tanh(g)
        o = jax.nn.sigmoid(o + weights["output_peep"] * (c_now * c))
        h = (last * (o * jnp.tanh(c))) @ projection
        return (h, c), h

    start = tuple(jnp.zeros((words.shape[1], size)) for size in reversed(projection.shape))
    _, outputs = jax.lax.scan(step, start, of_x)
    return outputs @ weights["scores.weight"].T + weights["scores.bias"]


def check_same_model(run: Path, weights: Weights, words: Array) -> None:
    one_hot = np.eye(len(weights["x.weight"]), dtype=np.float32)[words.T]
    np.save(run / "words.npy", one_hot)
    predict = [compare.PROGRAM, "predict", str(run), "--input", f"word={run / 'words.npy'}"]
    compare.run_together([[*predict, "--out", str(run / "predicted")]], run.parent)
    theirs = np.load(run / "predicted" / "output_0.npy").swapaxes(0, 1)
    error = float(np.abs(scores(weights, words) - theirs).max() / np.abs(theirs).max())
    if not error < 1e-4:
        sys.exit(f"JAX's scores differ from Lockstep's by {error:.1e} of the largest")


def warm_peer(run: Path, steps: int) -> Callable[[], float]:
    """Gives a function that trains for so many steps, and returns the samples per second."""
    job = yaml.safe_load((run / "job.yaml").read_text())
    size, length = job["training"]["minibatch"], job["data"]["train"][0]["length"]
    random = np.random.default_rng(0)
    words, labels = (
        random.integers(job["inputs"][name]["classes"], size=(steps, length, size), dtype=np.int32)
        for name in ("word", "label")
    )
    weights = {name: jnp.asarray(x) for name, x in load_file(run / "model.safetensors").items()}
    check_same_model(run, weights, words[0])
    learner = optax.adam(job["learner"]["rate"])

    def loss(weights: Weights, x: Array, y: Array) -> Array:
        return optax.softmax_cross_entropy_with_integer_labels(scores(weights, x), y).mean()

    def learn(state: tuple[Weights, Any], x: Array, y: Array) -> tuple[Weights, Any]:
        change, moments = learner.update(jax.grad(loss)(state[0], x, y), state[1])
        return optax.apply_updates(state[0], change), moments

    compiled = jax.jit(learn, donate_argnums=0)
    state = (weights, learner.init(weights))

    def train(count: int) -> float:
        nonlocal state
        start = time.perf_counter()
        for index in range(count):
            state = compiled(state, words[index % steps], labels[index % steps])
        jax.block_until_ready(state)
        return float(count * size / (time.perf_counter() - start))

    train(WARM_UP_STEPS)
    return lambda: train(steps)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run scan", description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="of each side (default: %(default)s)")
    parser.add_argument("--steps", type=int, default=100, help="a run (default: %(default)s)")
    given = parser.parse_args()
    if min(given.runs, given.steps) < 1:
        parser.error("--runs and --steps must be 1 or more")
    how = argparse.Namespace(device="cpu", set=[f"training.steps={given.steps}"])
    core = max(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {core})  # before JAX counts the cores, and starts its threads
    jax.config.update("jax_platforms", "cpu")

    speeds: dict[str, list[float]] = {"Lockstep": [], "JAX": []}
    peer = None
    for _ in range(given.runs):
        with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as folder:
            run = Path(folder, "run")
            ours = compare.run_lockstep(JOB, run, [core], how)["samples_per_second"]
            peer = peer or warm_peer(run, given.steps)
        speeds["Lockstep"].append(ours)
        speeds["JAX"].append(peer())
    medians = [statistics.median(values) for values in speeds.values()]
    cells = [
        f"{median:,.0f} ({min(values):,.0f}-{max(values):,.0f})"
        for median, values in zip(medians, speeds.values(), strict=True)
    ]
    print(f"Samples per second, medians of {given.runs}, on one core.")
    print(f"{compare.processor_name()}; JAX {jax.__version__}.\n")
    ratio = f"{medians[0] / medians[1]:.2f}"
    print(compare.markdown([["Job", *speeds, "Ratio"], [JOB.stem, *cells, ratio]]))


if __name__ == "__main__":
    main()
