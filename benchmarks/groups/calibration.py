"""The share of held-out good samples that a fitted reference would resample.

python -m benchmarks.groups.calibration FILE.csv...   # columns: item, answer, confidence

A sample is one question: its slots are the answers, and the stated confidences, of all the models.
"""

import csv
import random
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from trimtab.core.slots import RESAMPLE_TARGET, observe
from trimtab.offline.calibrate import fit, validate

SPLITS = 20


def main(paths):
    for path in map(Path, paths):
        items = defaultdict(list)
        for row in csv.DictReader(path.read_text().splitlines()):
            items[row["item"]].append(row)
        samples = [
            {slot: observe([row[slot] for row in rows]) for slot in ("answer", "confidence")}
            for rows in items.values()
        ]
        half, rates = len(samples) // 2, []
        for seed in range(SPLITS):
            random.Random(seed).shuffle(samples)
            rates.append(validate(samples[half:], fit(samples[:half], 2), 2).resample_rate)
        over = sum(rate >= RESAMPLE_TARGET for rate in rates)
        print(
            f"{path.stem}, fitted to {half}: mean {fmean(rates):.1%}, worst {max(rates):.1%}; "
            f"{over} of {SPLITS} splits miss the target"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
