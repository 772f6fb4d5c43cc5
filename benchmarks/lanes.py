"""Show that the CPU build is vectorised: time the same kernels built with 32 lanes and with one."""

from common import Stopwatch, courtyard, describe_machine, print_table, stage_times, still_trainer

from plumbsplat.device import use_device


def main() -> None:
    scene, columns = courtyard(50_000, size=408, views=4), {}
    for lanes in (1, 32):
        use_device("cpu", lanes=lanes)
        stopwatch = Stopwatch()
        columns[f"{lanes}-lane, ms"] = stage_times(still_trainer(*scene, stopwatch=stopwatch), stopwatch, 3)
    scalar, vector = columns.values()
    print(describe_machine(), "\n")
    print_table(columns | {"ratio": {stage: scalar[stage] / vector[stage] for stage in vector}})


if __name__ == "__main__":
    main()
