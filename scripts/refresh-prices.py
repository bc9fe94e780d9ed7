#!/usr/bin/env python3
"""Rewrite policy/data from the newest genai-prices and litellm packages. Needs pip."""

import argparse
import dataclasses
import datetime
import decimal
import importlib
import importlib.metadata
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

DATA = Path(__file__).resolve().parent.parent / "policy" / "data"
MAKERS = ("anthropic", "github-copilot", "google", "openai")
LIMIT_MAKERS = ("anthropic", "gemini", "github_copilot", "openai")
LIMIT_VENDORS = {
    "bedrock": "aws",
    "bedrock_converse": "aws",
    "cerebras": "cerebras",
    "deepseek": "deepseek",
    "groq": "groq",
    "mistral": "mistral",
    "xai": "x-ai",
}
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


def prices(of_makers: bool) -> str:
    """One model to a line, so that a refresh gives a readable diff."""
    blocks = []
    for provider in importlib.import_module("genai_prices.data").providers:
        if (provider.id in MAKERS) == of_makers:
            models = ",\n".join(compact(trimmed(plain(m))) for m in provider.models)
            blocks.append(f'{{"id":"{provider.id}","models":[\n{models}\n]}}')
    return "[" + ",\n".join(blocks) + "]\n"


def makers_name(name: str, provider: str) -> str | None:
    return name if provider in LIMIT_MAKERS else None


def vendors_name(name: str, provider: str) -> str | None:
    """The id of the vendor's price list, and the model without any path or region."""
    if provider not in LIMIT_VENDORS:
        return None
    model = re.sub(
        r"^(global|us|us-gov|eu|apac|au|jp|ca|in)\.", "", name.split("/")[-1]
    )
    return f"{LIMIT_VENDORS[provider]}/{model}"


def limits(folder: Path, rename: Callable[[str, str], str | None]) -> str:
    """Where several entries get one name, the largest limits hold."""
    table = folder / "litellm" / "model_prices_and_context_window_backup.json"
    found: dict[str, dict[str, int]] = {}
    for name, entry in json.loads(table.read_bytes()).items():
        key = rename(name, entry.get("litellm_provider"))
        if key and entry.get("mode") in ("chat", "responses"):
            for field in (field for field in LIMIT_FIELDS if field in entry):
                known = found.setdefault(key, {})
                known[field] = max(known.get(field, 0), int(entry[field]))
    lines = [f"{compact(name)}:{compact(found[name])}" for name in sorted(found)]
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
            "prices.json": prices(of_makers=True),
            "vendor-prices.json": prices(of_makers=False),
            "limits.json": limits(folder, makers_name),
            "vendor-limits.json": limits(folder, vendors_name),
            "prices.LICENSE": licence("genai-prices", "*prices.json"),
            "limits.LICENSE": licence("litellm", "*limits.json"),
        }
    for name, text in files.items():
        (DATA / name).write_text(text, encoding="utf-8")
        print(f"wrote {DATA / name}")


if __name__ == "__main__":
    main()
