"""What must hold of a run's account of its time, however fast it ran."""

import itertools

from program import parse_json

STEP_PHASES = ("data", "compute", "communication", "update", "other")


def check_accounts(summary):
    ranks = summary["by_rank"]
    assert len(ranks) == summary["ranks"]
    assert sum(rank["bytes_sent"] for rank in ranks) == summary["bytes_sent"]
    for rank in ranks:
        seconds = rank["seconds"]
        assert seconds["compute"] > 0
        assert seconds["update"] > 0
        assert min(seconds.values()) >= 0
        assert (seconds["communication"] > 0) == (rank["bytes_sent"] > 0) == (len(ranks) > 1)
        assert rank["peak_memory"] > 1 << 20


def check_trace(folder, ranks, steps):
    """Returns each rank's slices of work."""
    events = parse_json((folder / "trace.json").read_text())["traceEvents"]
    processes = [event for event in events if event["name"] == "process_name"]
    assert [each["args"]["name"].split()[1] for each in processes] == list(map(str, range(ranks)))
    work = []
    for process in processes:
        slices = [each for each in events if each["ph"] == "X" and each["pid"] == process["pid"]]
        whole = [each for each in slices if each["cat"] == "step"]
        assert [each["name"] for each in whole] == [f"step {step}" for step in steps]
        work.append([each for each in slices if each["cat"] != "step"])
        for track in (whole, work[-1]):  # a viewer drops a slice that overlaps its neighbour
            assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(track))
    return work
