"""`python -m benchmarks.rollouts [--runs N]` prints the table in docs/rollouts.md."""

import argparse
from statistics import fmean, median

from benchmarks.rollouts.world import Canary, Guarded, Release, Result, live

RELEASES = {
    "As good": Release(),
    "0.04 worse": Release(loss=0.04),
    "0.15 worse": Release(loss=0.15),
    "A fifth of turns fail": Release(failing=0.2),
}


def figures(release: Release, results: list[Result]) -> tuple[str, str, str]:
    wrong = "promoted" if release.is_bad else "rolled_back"
    return (
        f"{fmean(each.turns for each in results):,.0f}" if release.is_bad else "-",
        f"{median(each.days for each in results):.2g}",
        f"{fmean(each.ending == wrong for each in results):.0%}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    runs = range(parser.parse_args().runs)
    print("Each cell is Trimtab / the canary.\n")
    print("| Candidate | Mean bad turns | Median days to decide | Wrong decisions |")
    print("|---|---|---|---|")
    for title, release in RELEASES.items():
        rows = [figures(release, [live(m(), release, n) for n in runs]) for m in (Guarded, Canary)]
        cells = (" / ".join(pair) for pair in zip(*rows, strict=True))
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
