#!/usr/bin/env python3
"""Rewrite policy/data from the newest genai-prices and litellm packages. Needs pip."""

import argparse
import dataclasses
import datetime
import decimal
import importlib
import importlib.metadata
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

DATA = Path(__file__).resolve().parent.parent / "policy" / "data"
PRICE_VENDORS = ("anthropic", "github-copilot", "google", "openai")
LIMIT_VENDORS = ("anthropic", "gemini", "github_copilot", "openai")
MODEL_FIELDS = ("id", "match", "context_window", "prices", "price_variants")
LIMIT_FIELDS = ("max_input_tokens", "max_output_tokens")


def install(folder: Path, *arguments: str) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, "--target", str(folder), *arguments], check=True)


def plain(value: Any) -> Any:
    """Turn the objects of genai-prices into its published JSON format."""
    if isinstance(value, decimal.Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, list):
        return [plain(item) for item in value]
    if dataclasses.is_dataclass(value) or hasattr(value, "__dict__"):
        return plain(vars(value))
    if isinstance(value, dict):
        return {
            key.rstrip("_"): plain(item)
            for key, item in value.items()
            if item is not None and not key.startswith("_")
        }
    return value


def trimmed(model: dict[str, Any]) -> dict[str, Any]:
    """Keep what Tollgate reads. It refuses batches, so their prices go too."""
    model["price_variants"] = [
        variant
        for variant in model.get("price_variants", [])
        if variant["prices"] and variant["when"].get("processing") != "batch"
    ]
    return {key: model[key] for key in MODEL_FIELDS if model.get(key) not in (None, [])}


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def prices() -> str:
    """One model to a line, so that a refresh gives a readable diff."""
    providers = {
        p.id: p for p in importlib.import_module("genai_prices.data").providers
    }
    blocks = []
    for vendor in PRICE_VENDORS:
        models = ",\n".join(
            compact(trimmed(plain(m))) for m in providers[vendor].models
        )
        blocks.append(f'{{"id":"{vendor}","models":[\n{models}\n]}}')
    return "[" + ",\n".join(blocks) + "]\n"


def limits(folder: Path) -> str:
    table = folder / "litellm" / "model_prices_and_context_window_backup.json"
    lines = [
        f"{compact(name)}:{compact({f: entry[f] for f in LIMIT_FIELDS if f in entry})}"
        for name, entry in sorted(json.loads(table.read_bytes()).items())
        if entry.get("litellm_provider") in LIMIT_VENDORS
        and entry.get("mode") in ("chat", "responses")
        and any(field in entry for field in LIMIT_FIELDS)
    ]
    return "{\n" + ",\n".join(lines) + "\n}\n"


def licence(package: str, file: str) -> str:
    source = importlib.metadata.distribution(package)
    text = source.read_text("licenses/LICENSE")
    if text is None:
        sys.exit(f"{package} {source.version} has no licence file; check its terms")
    return f"{file} is taken from {package} {source.version}, under this licence:\n\n{text}"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        install(folder, "genai-prices")
        install(folder, "--no-deps", "litellm")
        sys.path.insert(0, temporary)
        files = {
            "prices.json": prices(),
            "limits.json": limits(folder),
            "prices.LICENSE": licence("genai-prices", "prices.json"),
            "limits.LICENSE": licence("litellm", "limits.json"),
        }
    for name, text in files.items():
        (DATA / name).write_text(text, encoding="utf-8")
        print(f"wrote {DATA / name}")


if __name__ == "__main__":
    main()
