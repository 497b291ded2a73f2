"""Prints docs/resources.md from the generated CRDs."""

import json
import sys
from pathlib import Path

import yaml

HEAD = """\
# Resources

Generated from the CRDs by `make generated`. Both kinds are `skilltrial.dev/v1alpha1`.
A field that repeats an earlier one's fields is not expanded again.
"""


def rows(schema, path, seen):
    for name, field in schema.get("items", schema).get("properties", {}).items():
        kind = " / ".join(field["enum"]) if "enum" in field else field["type"]
        default = "" if field.get("default") in (None, {}) else f"`{json.dumps(field['default'])}`"
        if name in schema.get("items", schema).get("required", ()) and path.startswith("spec"):
            default = "required"
        inner = json.dumps(field.get("items", field).get("properties"))
        same = f" As `{seen[inner]}`." if inner in seen else ""
        meaning = field["description"].replace("*", r"\*")
        yield f"| `{path}.{name}` | {kind} | {default} | {meaning}{same} |"
        if not same and inner != "null":
            seen[inner] = f"{path}.{name}"
            yield from rows(field, f"{path}.{name}", seen)


if __name__ == "__main__":
    print(HEAD, end="")
    expanded = {}
    for file in sorted(Path(sys.argv[1]).glob("*.yaml")):
        definition = yaml.safe_load(file.read_bytes())["spec"]
        top = definition["versions"][0]["schema"]["openAPIV3Schema"]
        print(f"\n## {definition['names']['kind']}\n\n{top['description']}")
        for part, content in top["properties"].items():
            print(
                "\n| Field | Type | Default | Meaning |\n| --- | --- | --- | --- |",
                *rows(content, part, expanded),
                sep="\n",
            )
