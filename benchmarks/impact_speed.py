"""Times `contract-guard impact` on a generated project, cold and warm, beside `dbt parse`.

python benchmarks/impact_speed.py [--models 2000]
"""

import argparse
import random
import shutil
import tempfile
from pathlib import Path

from costs import median, run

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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=2000)
    count = parser.parse_args().models
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        generate(folder, count)
        run(folder, "dbt", "compile", "--quiet")
        (folder / "target/manifest.json").rename(folder / "manifest.json")
        parse = median([run(folder, "dbt", "parse") for _ in range(3)]).wall
        print(f"dbt parse, warm: {parse:.1f} s")
        for label, source in (("project", ()), ("manifest", ("--manifest", "manifest.json"))):
            shutil.rmtree(folder / "cache", ignore_errors=True)
            cold, *later = (
                run(folder, "contract-guard", "impact", "m0.c0", *source) for _ in range(6)
            )
            warm = median(later)
            print(
                f"impact from the {label}: cold {cold.wall:.1f} s, {cold.megabytes:.0f} MB; "
                f"warm {warm.wall:.2f} s ({warm.wall / parse:.2f}x dbt parse), "
                f"{warm.megabytes:.0f} MB"
            )


if __name__ == "__main__":
    main()
