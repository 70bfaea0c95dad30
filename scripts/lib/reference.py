"""Writes the generated pages of the manual. Usage: reference.py BINARY DIRECTORY"""

import json
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

Schema = dict[str, Any]
Row = tuple[str, ...]

CHART = Path(__file__).resolve().parents[2] / "charts" / "elastic-cluster"

# Kubernetes documents these types, so their fields are left out.
BORROWED = {
    "spec.template": "PodTemplateSpec",
    "spec.selector": "LabelSelector",
    "spec.volumeClaimTemplates": "list of PersistentVolumeClaim",
    "status.conditions": "list of Condition",
}

# What a 32-bit field takes when nothing else bounds it.
NO_MAXIMUM = 2**31 - 1

RESOURCE = """\
# ElasticCluster fields

This page lists every field of the `ElasticCluster` resource in `elasticcluster.dev/v1`.
`kubectl explain ec.spec` shows the same descriptions, and [The resource](../resource.md) explains
how the fields work together. A field that is marked as required is needed only if its parent is
present.
"""

RULES = """\
## Validation rules

Besides the limits above, the API server checks these rules when a resource is created or edited.
Each row is the message with which it refuses a resource that breaks the rule.
"""

COMMANDS = """\
# Commands and flags

This page has the `--help` of every command. [Commands](../cli.md) explains how to use them.
"""

VALUES = """\
# Chart values

This page lists every value of the Helm chart in `charts/elastic-cluster`.
[The operator](../operator.md) explains how to install and run it.
"""


def code(value: object) -> str:
    return f"`{value if isinstance(value, str) and value else json.dumps(value)}`"


def table(header: Row, rows: Iterable[Row]) -> str:
    def line(cells: Row) -> str:
        return "| " + " | ".join(" ".join(it.split()).replace("|", r"\|") for it in cells) + " |\n"

    return line(header) + "|---" * len(header) + "|\n" + "".join(map(line, rows))


def element(schema: Schema) -> Schema | None:
    """The schema of a list's items or of a map's values."""
    inner = schema.get("items") or schema.get("additionalProperties")
    return inner if isinstance(inner, dict) else None


def type_name(schema: Schema) -> str:
    if "enum" in schema:
        return ", ".join(map(code, schema["enum"]))
    if inner := element(schema):
        return f"{'list' if 'items' in schema else 'map'} of {type_name(inner)}"
    if schema.get("x-kubernetes-int-or-string"):
        return "integer or string"
    return "time" if schema.get("format") == "date-time" else str(schema["type"])


def limits(schema: Schema) -> str:
    found = []
    for least, most, unit in [
        ("minimum", "maximum", ""),
        ("minLength", "maxLength", " characters"),
        ("minItems", "maxItems", " items"),
        ("minProperties", "maxProperties", " entries"),
    ]:
        low, high = schema.get(least), schema.get(most, NO_MAXIMUM)
        if high < NO_MAXIMUM:
            found.append(f"{'up' if low is None else f'{low:,.0f}'} to {high:,.0f}{unit}")
        elif low is not None:
            found.append("not empty" if unit and low == 1 else f"at least {low:,.0f}{unit}")
    if schema.get("uniqueItems") or schema.get("x-kubernetes-list-type") == "set":
        found.append("no duplicates")
    if "pattern" in schema:
        found.append(f"matching {code(schema['pattern'])}")
    if refused := schema.get("not", {}).get("enum"):
        found.append(f"none of {', '.join(map(code, refused))}")
    if (inner := element(schema)) and (each := limits(inner)):
        found.append(f"each {each}")
    return ", ".join(found)


def fields(path: str, parent: Schema) -> Iterator[Row]:
    """The path, type, default, limits and description of every field below `path`."""
    if inner := element(parent):
        yield from fields(path + ("[]" if "items" in parent else ".*"), inner)
    for name, schema in parent.get("properties", {}).items():
        here = f"{path}.{name}"
        text, _, default = " ".join(schema["description"].split()).partition(" Defaults to ")
        if name in parent.get("required", []):
            default = "required"
        elif "default" in schema and schema["type"] != "object":
            default = json.dumps(schema["default"]).strip('"')
        kind = BORROWED.get(here) or type_name(schema)
        yield code(here), kind, default.removesuffix("."), limits(schema), text
        if here not in BORROWED:
            yield from fields(here, schema)


def resource_page() -> Iterator[str]:
    definition = yaml.safe_load((CHART / "definitions" / "elasticclusters.yaml").read_text())
    root = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    spec, status = root["properties"]["spec"], root["properties"]["status"]
    header = ("Field", "Type", "Default", "Limits", "Description")
    groups = {
        name: schema
        for name, schema in spec["properties"].items()
        if "properties" in schema and f"spec.{name}" not in BORROWED
    }
    plain = {name: schema for name, schema in spec["properties"].items() if name not in groups}

    yield RESOURCE
    yield "## Spec\n"
    yield table(header, fields("spec", spec | {"properties": plain}))
    for name, schema in groups.items():
        yield f"### {name}\n"
        yield schema["description"] + "\n"
        yield table(header, fields(f"spec.{name}", schema))

    yield "## Status\n"
    rows = ((path, kind, text) for path, kind, _, _, text in fields("status", status))
    yield table(("Field", "Type", "Description"), rows)

    yield RULES
    rules = [("metadata.name", it["message"]) for it in root["x-kubernetes-validations"]]
    rules += sorted(
        ("spec" + it["fieldPath"], it["message"]) for it in spec["x-kubernetes-validations"]
    )
    yield table(("Field", "Rule"), ((code(path), message) for path, message in rules))


def command_sections(binary: Path, words: list[str]) -> Iterator[str]:
    # With no environment, since the help quotes the value of each variable that a flag reads.
    output = subprocess.check_output([binary, *words, "--help"], env={}, text=True)
    text = "".join(line.rstrip() + "\n" for line in output.splitlines())
    if words:
        yield f"{'#' * (len(words) + 1)} {' '.join(words)}\n"
    yield f"```text\n{text}```\n"
    listing = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for name in re.findall(r"^  (\S+)", listing, re.MULTILINE):
        if name != "help":
            yield from command_sections(binary, [*words, name])


def chart_page() -> Iterator[str]:
    """A value with a comment above it gets a row. Any other must be a group of such values."""
    source = (CHART / "values.yaml").read_text()
    root = json.loads((CHART / "values.schema.json").read_text())

    def comment_above(key: yaml.Node) -> str:
        before = source[: key.start_mark.index]
        block = re.search(r"(^ *#.*\n)* *\Z", before, re.MULTILINE)
        return re.sub(r"(?m)^ *#", "", block[0]).strip() if block else ""

    def values(prefix: str, node: yaml.Node, defaults: Schema, parent: Schema) -> Iterator[Row]:
        for key, child in node.value:
            path, default = prefix + key.value, defaults[key.value]
            schema = parent["properties"][key.value]
            if "$ref" in schema:
                schema = root["definitions"][schema["$ref"].removeprefix("#/definitions/")]
            if text := comment_above(key):
                yield code(path), type_name(schema), code(default), limits(schema), text
            elif default and isinstance(default, dict):
                yield from values(f"{path}.", child, default, schema)
            else:
                sys.exit(f"values.yaml needs a comment above {path}")

    yield VALUES
    document = yaml.compose(source) or sys.exit("values.yaml is empty")
    rows = values("", document, yaml.safe_load(source), root)
    yield table(("Value", "Type", "Default", "Limits", "Description"), rows)


def main(binary: Path, directory: Path) -> None:
    pages = {
        "resource.md": ("the types in src/resource", [*resource_page()]),
        "commands.md": ("the binary's --help", [COMMANDS, *command_sections(binary, [])]),
        "chart.md": ("the chart's values.yaml and values.schema.json", [*chart_page()]),
    }
    directory.mkdir(exist_ok=True)
    for name, (source, blocks) in pages.items():
        notice = f"<!-- Generated from {source} by scripts/generate. -->\n"
        (directory / name).write_text("\n".join([notice, *blocks]), encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
