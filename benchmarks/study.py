"""How long does the default sepsis study take, with one seed, on as many stays as the paper had?

python -m benchmarks.study --out NEW_DIR
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import wardround

STAYS = 19_633


def seconds(*words):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "wardround", *words], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    out = parser.parse_args().out
    print(f"wardround --help: {min(seconds('--help') for _ in range(5)):.2f} s, the best of five", flush=True)
    # As a plain table, so that the study does what it would on real records, and simulates no true values.
    # Without their split, so that every learner is cross-fitted, and judged on all the stays.
    out.mkdir(parents=True)
    wardround.world_logs("hospital", stays=STAYS, seed=80).drop(columns="split").to_parquet(out / "logs.parquet")
    minutes = seconds("sepsis", "study", out / "logs.parquet", "--out", out / "study", "--seeds", "1") / 60
    print(f"The study of {STAYS:,} stays: {minutes:.1f} minutes")


if __name__ == "__main__":
    main()
