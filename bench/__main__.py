"""Runs the parts of the benchmark one after another, each in its own process."""

import argparse
import subprocess
import sys

# Each part, and whether it needs the folder of real tables.
PARTS = {
    "workloads": False,
    "system": False,
    "shapes": False,
    "composed": False,
    "calls": False,
    "rules": False,
    "mixed": True,
    "estimators": True,
    "tables": True,
    "tables_speed": False,
    "tables_kinds": False,
    "tables_scale": False,
    "digits": False,
    "curvature": False,
    "export": False,
    "sweep": False,
    "dqn": False,
    "actors": False,
    "playground": False,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--tables", help="a folder of gzipped CSV files with an index.json")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part is called {', '.join(sorted(unknown))}")
    for part in arguments.parts or PARTS:
        print(f"\n== {part} ==", flush=True)
        if PARTS[part] and not arguments.tables:
            print("Skipped: it needs a folder of tables (make bench TABLES=folder).")
            continue
        options = ["--tables", arguments.tables] if PARTS[part] else []
        subprocess.run([sys.executable, "-m", f"bench.{part}", *options], check=True)


if __name__ == "__main__":
    main()
