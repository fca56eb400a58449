"""The command line of a benchmark whose sections can be run alone."""

import argparse


def chosen_sections(description: str, names: list[str]) -> list[str]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(names)}; all by default")
    chosen = parser.parse_args().sections or names
    if unknown := set(chosen) - set(names):
        parser.error(f"no section is called {', '.join(sorted(unknown))}")
    return chosen
