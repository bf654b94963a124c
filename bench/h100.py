"""Times Lockstep beside PyTorch on one GPU, and judges each ratio by its target for an H100.

The exit status is 1 if a target is missed.
"""

import sys
from pathlib import Path

import compare

# Each job's target, and so many steps that the first, which Lockstep's figure has, count little.
JOBS = {
    "bench-mlp": (2.0, ["training.steps=20000"]),
    "bench-convnet": (2.0, ["training.steps=10000"]),
    "bench-resnet20": (2.0, ["training.steps=3000"]),
    "bench-lstm": (2.0, ["training.steps=3000"]),
    "bench-lstmp": (2.0, ["training.steps=3000"]),
    "speech": (1.3, ["training.steps=2000"]),
    "resnet50": (1.0, ["training.steps=200", "training.minibatch=128"]),
}


def main() -> None:
    parser = compare.make_parser("bench/run h100", __doc__)
    parser.set_defaults(device="gpu", runs=3, json=compare.ROOT / "runs" / "h100.json")
    arguments = compare.parse_arguments(parser, list(JOBS))
    if unknown := [job.stem for job in arguments.jobs if job.stem not in JOBS]:
        parser.error(f"{unknown[0]} has no target; choose from {', '.join(JOBS)}")

    def settings(job: Path) -> list[str]:
        return JOBS[job.stem][1]

    results = compare.compare(arguments, settings)
    rows = [["Job", "Ratio", "Target", "Verdict"]]
    for result in results:
        target = JOBS[result["job"]][0]
        verdict = "met" if result["ratio"] >= target else "missed"
        rows.append([result["job"], f"{result['ratio']:.2f}", f"{target:.1f}", verdict])
    print(f"\n{compare.markdown(rows)}")
    if "H100" not in (results[0]["gpu"] or ""):
        print("The targets are for an H100, and this was none.")
    sys.exit(any(row[-1] == "missed" for row in rows))


if __name__ == "__main__":
    main()
