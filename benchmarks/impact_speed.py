"""Times `contract-guard impact` on a generated project, cold and warm, beside `dbt parse`.

python benchmarks/impact_speed.py [--models 2000]
"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COLUMNS = [f"c{n}" for n in range(20)]
CONTRACT = """\
apiVersion: v3.2.0
kind: DataContract
id: {name}
version: 1.0.0
schema: [{{name: {name}, properties: [{{name: id, primaryKey: true}}]}}]
"""


def generate(folder, count):
    """Every model lies downstream of `m0.c0`, which is the most work that one question can be."""
    rng = random.Random(0)
    files = {
        "dbt_project.yml": "name: wide\nprofile: wide\n",
        "profiles.yml": "wide: {target: t, outputs: {t: {type: duckdb, path: wide.duckdb}}}",
        "models/m0.sql": f"select 1 as id, {', '.join(f'1 as {name}' for name in COLUMNS)}",
    }
    for n in range(1, count):
        left, right = (f"{{{{ ref('m{rng.randrange(n)}') }}}}" for _ in range(2))
        columns = ", ".join(f"a.{name} + b.{name} as {name}" for name in COLUMNS)
        files[f"models/m{n}.sql"] = (
            f"with a as (select * from {left}) "
            f"select id, {columns} from a join {right} as b using (id)"
        )
        files[f"contracts/m{n}.odcs.yaml"] = CONTRACT.format(name=f"m{n}")
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def measured(folder, program, *arguments):
    """Wall seconds and peak megabytes."""
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache"), "DO_NOT_TRACK": "1"}
    command = [Path(sys.executable).with_name(program), *arguments]
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{program} {arguments[0]} failed.")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=2000)
    count = parser.parse_args().models
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        generate(folder, count)
        measured(folder, "dbt", "compile", "--quiet")
        (folder / "target/manifest.json").rename(folder / "manifest.json")
        parse = statistics.median(measured(folder, "dbt", "parse")[0] for _ in range(3))
        print(f"dbt parse, warm: {parse:.1f} s")
        for label, source in (("project", ()), ("manifest", ("--manifest", "manifest.json"))):
            shutil.rmtree(folder / "cache", ignore_errors=True)
            runs = [
                measured(folder, "contract-guard", "impact", "m0.c0", *source) for _ in range(6)
            ]
            warm, memory = (statistics.median(values) for values in zip(*runs[1:], strict=True))
            print(
                f"impact from the {label}: cold {runs[0][0]:.1f} s, {runs[0][1]:.0f} MB; "
                f"warm {warm:.2f} s ({warm / parse:.2f}x dbt parse), {memory:.0f} MB"
            )


if __name__ == "__main__":
    main()
