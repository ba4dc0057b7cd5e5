"""How long do a cohort and an encounter build take on a database of full size, beside `zcat` of the same files?

python -m benchmarks.full_size --demos FOLDER_OF_THE_OPEN_DEMOS --out DIR [--shares 0.1 1]

The databases are the open demos, repeated under new ids. At full size, DIR needs 25 GB.
"""

import argparse
import csv
import gzip
import io
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from isal import igzip

from wardround.sources.codes.recognising import recognise_codes
from wardround.sources.reader import open_reader

ROWS = {"mimic-iii-demo": (330e6, None), "mimic-iv-demo": (433e6, 158e6)}
"""Chart rows, and lab rows where more people were in the hospital than in its ICUs."""
IDS, MARK = {"subject_id", "hadm_id", "stay_id", "icustay_id", "specimen_id"}, "\x01" * 4
COMMANDS = {
    "sepsis cohort": lambda folder: open_reader(folder).files,
    "encounters build": lambda folder: recognise_codes(folder).paths,
}


def template(path):
    """The header, the rows with a mark before every id, and their number."""
    with gzip.open(path, "rt", newline="") as file:
        header, *rows = csv.reader(file)
    is_id, text = [name.lower() in IDS for name in header], io.StringIO()
    marked = ([MARK * (mark and bool(cell)) + cell for cell, mark in zip(row, is_id, strict=True)] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(marked)
    return f"{','.join(header)}\n".encode(), text.getvalue().encode(), len(rows)


def repeat(demo, out, share):
    paths = {path for find in COMMANDS.values() for path in find(demo)}
    templates = {path: template(path) for path in paths}
    sizes = {path.name.lower().partition(".")[0]: rows for path, (_, _, rows) in templates.items()}
    chart_rows, lab_rows = ROWS[demo.name]
    in_icu = round(share * chart_rows / sizes["chartevents"])
    in_hospital = round(share * lab_rows / sizes["labevents"]) if lab_rows else in_icu
    for path, (header, rows, _) in templates.items():
        copies = 1 if MARK.encode() not in rows else in_hospital if path.parent.name == "hosp" else in_icu
        target = out / path.relative_to(demo)
        target.parent.mkdir(parents=True, exist_ok=True)
        with igzip.open(target, "wb", compresslevel=1) as file:
            file.write(header)
            for copy in range(copies):
                file.write(rows.replace(MARK.encode(), b"%d" % (1000 + copy)))


def measured(*command):
    """Seconds, processor seconds, and peak memory in GB."""
    start, process = time.perf_counter(), subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--demos", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--shares", type=float, nargs="+", default=[0.1, 1])
    parser.add_argument("--databases", nargs="+", choices=ROWS, default=ROWS)
    arguments = parser.parse_args()
    cache, result = arguments.out / "cache", arguments.out / "result"
    for share in arguments.shares:
        for name in arguments.databases:
            if not (source := arguments.out / f"{name}-{share:g}").exists():
                # In a process of its own, whose memory would otherwise count in every child's peak.
                with ProcessPoolExecutor(1) as apart:
                    apart.submit(repeat, arguments.demos / name, arguments.out / "unfinished", share).result()
                (arguments.out / "unfinished").rename(source)
            for command in list(COMMANDS)[: 2 if ROWS[name][1] else 1]:
                shutil.rmtree(cache, ignore_errors=True)
                zcat = measured("zcat", *COMMANDS[command](source))[0]
                ours = [sys.executable, "-m", "wardround", *command.split(), source, "--out", result, "--cache", cache]
                seconds, busy, memory = measured(*ours)
                again = f", again {measured(*ours)[0]:.0f} s" if share < 1 else ""
                shutil.rmtree(result)
                figures = f"zcat {zcat:.0f} s, ours {seconds:.0f} s ({seconds / zcat:.2f} times)"
                figures += f", {busy:.0f} processor seconds, {memory:.2f} GB{again}"
                print(f"{name} at {share:g} of full size, {command}: {figures}", flush=True)


if __name__ == "__main__":
    main()
