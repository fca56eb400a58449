"""What a short call of `train` costs, in steps of the 2-8-8-1 network that it trains."""

import downslope as ds
from bench.timing import interleaved, machine, print_table, seconds

X, Y = ds.datasets.spirals(500)
N_CALLS = 100


def new(updates: int = 1) -> ds.Network:
    net = ds.Network([2, 8, 8, 1], output="sigmoid")
    ds.train(net, X, Y, optimizer=ds.Adam(0.01), batch_size=50, updates=updates)
    return net


def main() -> None:
    net = new()
    calls = {
        "a resumed call of one update": lambda: ds.train(net, X, Y, updates=1, resume=True),
        "a new network, and its first update": new,
    }
    contestants = {
        name: lambda call=call: seconds(lambda: [call() for _ in range(N_CALLS)]) / N_CALLS
        for name, call in calls.items()
    }
    times = interleaved(contestants | {"a step": lambda: new(20_000).history.seconds / 20_000}, 20)
    print(f"{machine()}\n")
    print_table(
        ["what".ljust(36), "µs", "steps"],
        ([name, f"{1e6 * t:.2f}", f"{t / times['a step']:.0f}"] for name, t in times.items()),
    )


if __name__ == "__main__":
    main()
