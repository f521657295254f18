"""Writes the settings reference from the schema: python -m dqnctl.config.reference > docs/settings.md"""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from typing import Any

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from dqnctl.config import atari
from dqnctl.config.defaults import BY_CHOICE, RECIPE
from dqnctl.config.fields import flat, is_plain_section, kinds_in, walk
from dqnctl.config.kinds import Section, describe
from dqnctl.config.layer import Key
from dqnctl.config.schema import Config

INTRODUCTION = """\
# Settings

<!-- Generated from dqnctl/config/schema.py by: python -m dqnctl.config.reference > docs/settings.md -->

[Presets](presets.md) explains how settings are layered. A step is one action in one stream, and counts are summed
over all streams. A schedule, `{start, end, steps}`, runs from step 0, and its `steps` may be a share of the run, such
as `10%`. It is a straight line, unless it also has `shape: cosine` or `shape: exponential`.
"""

PLAIN = """\
The defaults above are the recipe that [the suite](benchmarks.md#learning-with-no-settings) measures. With
`eval.episodes=0` it takes one stream, and with a torso of your own it leaves `network.normalize` off. Atari games,
tables and `memory.type=latest` start from these values instead, and then from those in the next two sections.
"""

Variants = list[tuple[type[Section], FieldInfo]]


def reference() -> str:
    variants: dict[Key, Variants] = defaultdict(list)
    for key, section, field in walk(Config):
        variants[key].append((section, field))
    lines = [INTRODUCTION]
    for top, kind in kinds_in(Config).items():
        if is_plain_section(kind):
            lines += [f"## {top}\n", f"{Config.model_fields[top].description}\n"]
            lines += ["| Setting | Default | Takes | Meaning |", "|---|---|---|---|"]
            lines += [row for key in variants if key[0] == top for row in _rows(key, variants)] + [""]
    lines += ["## Where the defaults are plain DQN\n", PLAIN, "| Setting | Default there |", "|---|---|"]
    plain = dict(flat(Config.model_validate({"env": {"id": "any"}}).model_dump(mode="json")))
    lines += [f"| `{key}` | `{_shown(plain[key])}` |" for key, value in flat(RECIPE) if value != plain[key]] + [""]
    lines += [
        "## Defaults for Atari games\n",
        "`env.atari.sticky` follows the id: 0.25 for `-v5` and `-v0`, 0 for `-v4`.\n",
    ]
    lines += ["```yaml", *(f"{name}: {_shown(values)}" for name, values in atari.DEFAULTS.items()), "```"]
    lines += ["\n## Defaults that follow a choice\n", "| With | Defaults |", "|---|---|"]
    lines += [
        f"| `{section}.{key}={value}` | `{_shown(values)}` |" for (section, key, value), values in BY_CHOICE.items()
    ]
    return "\n".join(lines)


def _rows(key: Key, variants: dict[Key, Variants]) -> Iterator[str]:
    section, field = variants[key][0]
    kind = kinds_in(section)[key[-1]]
    owners = _types(variants.get((*key[:-1], "type"), []))
    meaning = field.description or ""
    if is_plain_section(kind):
        return
    if key[-1] == "type":
        takes, default = ", ".join(owners), _shown(owners[0])
        meaning = meaning or variants[key[:-1]][0][1].description or ""
    else:
        takes = describe(kind)
        defaults = ["required" if variant.is_required() else _shown(variant.default) for _, variant in variants[key]]
        default = "` / `".join(dict.fromkeys(defaults))
        if (chosen := _in_recipe(key)) != {}:
            default = _shown(chosen)
        if owners and len(_types(variants[key])) < len(owners):
            meaning = f"{', '.join(_types(variants[key]))}: {meaning}"
    yield f"| `{'.'.join(key)}` | `{default}` | {takes} | {' '.join(meaning.split())} |"


def _in_recipe(key: Key) -> Any:
    return reduce(lambda values, name: values.get(name, {}), key, RECIPE)


def _types(variants: Variants) -> list[str]:
    return list(dict.fromkeys(owner.model_fields["type"].default for owner, _ in variants))


def _shown(value: Any) -> str:
    return json.dumps(to_jsonable_python(value)).replace('"', "")


if __name__ == "__main__":
    print(reference())
