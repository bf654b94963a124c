"""Checks the scaling that `lockstep bench` predicts on two test hosts, against more of them.

The hosts share this machine's cores, so the model computes little, and the links are slow.
"""

import argparse
import json

from compare import PROGRAM, ROOT, Record, markdown
from strategies import STRATEGIES, run

SAMPLES_A_RANK = 4
UNITS = {"exact": 384, "bits-8": 1024, "block": 2048}  # so that each is bound by its link


def bench(side: str, hosts: int, link: str) -> Record:
    settings = {f"distributed.{key}": value for key, value in STRATEGIES[side].items()} | {
        "device": "cpu",
        "threads": 1,
        "model.layers.0.units": UNITS[side],
        "model.layers.0.repeat": 1,
        "training.minibatch": SAMPLES_A_RANK * hosts,
    }
    options = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    command = [PROGRAM, "bench", "--json", "--warm-up", 2, "--repeats", 3, "--seconds", 2, *options]
    done = run([ROOT / "tests" / "rigs" / "across-hosts", hosts, *command], ACROSS_HOSTS_RATE=link)
    report: Record = json.loads(done.stdout)
    return report


def main() -> None:
    parser = argparse.ArgumentParser("bench/run scaling", description=__doc__)
    add = parser.add_argument
    add("--link", default="25mbit", help="each host's, as tc spells it (default: 25mbit)")
    add("--hosts", type=int, nargs="+", choices=(4, 8, 16), default=[4, 8], help="default: 4 8")
    add("--sides", nargs="+", choices=UNITS, default=list(UNITS), help="default: all")
    arguments = parser.parse_args()
    rows = [["Strategy", "Hosts", "Predicted ms", "Measured ms", "Time", "Bytes"]]
    for side in arguments.sides:
        first = bench(side, 2, arguments.link)
        predictions = {row["ranks"]: row for row in first["prediction"]["by_ranks"]}
        for hosts in (2, *arguments.hosts):
            report = first if hosts == 2 else bench(side, hosts, arguments.link)
            predicted, measured = predictions[hosts], report["step_seconds"]["median"]
            sent = sum(rank["bytes_sent"] for rank in report["by_rank"]) / hosts
            times = [f"{1e3 * seconds:.0f}" for seconds in (predicted["step_seconds"], measured)]
            ratios = (predicted["step_seconds"] / measured, predicted["bytes_sent"] / sent)
            rows.append([side, str(hosts), *times, *(f"{ratio - 1:+.1%}" for ratio in ratios)])
    print(f"A step on links of {arguments.link}, and the errors of its prediction.\n")
    print(markdown(rows))


if __name__ == "__main__":
    main()
