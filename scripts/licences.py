#!/usr/bin/env python3
"""Checks that every dependency may be shipped under the MIT licence, or prints their notices."""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
PERMISSIVE = {"0BSD", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "BSL-1.0", "ISC", "MIT", "MIT-0"}
PERMISSIVE |= {"CC0-1.0", "Unicode-3.0", "Unlicense", "Zlib"}
NOTICE_FILE = re.compile(r"licen[cs]e|copying|copyright|notice", re.IGNORECASE)


@dataclass(frozen=True)
class Crate:
    title: str
    licence: str
    folder: Path


def is_acceptable(expression: str) -> bool:
    """Reads an SPDX expression. Older crates write `/` for OR, and an exception only grants more."""
    text = re.sub(r" WITH [\w.-]+", "", expression.replace("/", " OR "))
    while group := re.search(r"\(([^()]*)\)", text):
        text = text.replace(group[0], "MIT" if is_acceptable(group[1]) else "refused")
    return any(all(name.strip() in PERMISSIVE for name in choice.split(" AND ")) for choice in text.split(" OR "))


def dependencies(*flags: str) -> list[Crate]:
    command = ["cargo", "metadata", "--locked", "--format-version=1", *flags]
    metadata = json.loads(subprocess.check_output(command, cwd=REPOSITORY))
    return [
        Crate(f"{package['name']} {package['version']}", package["license"] or "", Path(package["manifest_path"]).parent)
        for package in metadata["packages"]
        if package["id"] not in metadata["workspace_members"]
    ]


def check() -> int:
    crates = dependencies()
    refused = [crate for crate in crates if not is_acceptable(crate.licence)]
    for crate in refused:
        print(f"{crate.title}: {crate.licence or 'no licence is named'}; use another crate", file=sys.stderr)
    print(f"{len(crates) - len(refused)} of {len(crates)} dependencies have a permissive licence")
    return 1 if refused else 0


def print_notices() -> int:
    holders: dict[str, list[str]] = defaultdict(list)
    for crate in dependencies("--filter-platform=host-tuple"):
        files = sorted(path for path in crate.folder.iterdir() if path.is_file() and NOTICE_FILE.match(path.name))
        for text in [path.read_text("utf-8", "replace") for path in files] or [f"Licensed under {crate.licence}."]:
            holders[text.strip()].append(crate.title)
    for path in sorted(REPOSITORY.glob("policy/data/*.LICENSE")):
        holders[path.read_text("utf-8").strip()].append(f"the built-in {path.stem}")
    for text, titles in holders.items():
        print(f"==== {', '.join(titles)}\n\n{text}\n")
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notices", action="store_true", help="print the licence texts that go with a binary")
    sys.exit(print_notices() if parser.parse_args().notices else check())
