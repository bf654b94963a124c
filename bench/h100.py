"""Times Lockstep beside PyTorch on one GPU, and judges each ratio by its target for an H100.

The exit status is 1 if a target is missed.
"""

import sys
from pathlib import Path

import compare

TARGETS = dict.fromkeys(compare.DEFAULT_JOBS, 2.0) | {"speech": 1.3, "resnet50": 1.0}


def main() -> None:
    parser = compare.make_parser("bench/run h100", __doc__)
    parser.set_defaults(device="gpu", runs=1, json=compare.ROOT / "runs" / "h100.json")
    arguments = compare.parse_arguments(parser, list(TARGETS))
    if unknown := [job.stem for job in arguments.jobs if job.stem not in TARGETS]:
        parser.error(f"{unknown[0]} has no target; choose from {', '.join(TARGETS)}")

    def settings(job: Path) -> list[str]:
        return ["training.minibatch=128"] if job.stem == "resnet50" else []

    results = compare.compare(arguments, settings)
    rows = [["Job", "Ratio", "Target", "Verdict"]]
    for result in results:
        target = TARGETS[result["job"]]
        verdict = "met" if result["ratio"] >= target else "missed"
        rows.append([result["job"], f"{result['ratio']:.2f}", f"{target:.1f}", verdict])
    print(f"\n{compare.markdown(rows)}")
    if "H100" not in (results[0]["gpu"] or ""):
        print("The targets are for an H100, and this was none.")
    sys.exit(any(row[-1] == "missed" for row in rows))


if __name__ == "__main__":
    main()
