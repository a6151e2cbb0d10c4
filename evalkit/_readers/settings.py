"""The settings that Hydra, Lightning, RL Zoo and Spinning Up write beside a run's log."""

from pathlib import Path
from typing import Any

from evalkit._errors import InputError
from evalkit._readers.delimited import read_text
from evalkit._readers.nested import flat
from evalkit._readers.records import read_object

#: A YAML file's aliases can repeat a value without limit, and no run has this many settings.
_MOST_ALIASES = 12


def settings_in(folder: Path) -> dict[str, Any]:
    """Return the settings that a known tool left in this folder, named as in "hparams.seed"."""
    found: dict[str, Any] = {}
    if (file := folder / ".hydra/overrides.yaml").is_file():
        pairs = (str(line).lstrip("+~").partition("=") for line in read_yaml(file) or ())
        found["overrides"] = {key: value for key, _, value in pairs}
    if (file := folder / "hparams.yaml").is_file():
        found["hparams"] = read_yaml(file)
    if len(files := [*folder.glob("*/args.yml")]) == 1:
        # RL Zoo dumps an OrderedDict, which YAML writes as a list that holds a list of pairs.
        match read_yaml(files[0]):
            case [list(items)]:
                found["args"] = {str(p[0]): p[1] for p in items if isinstance(p, list) and p[1:]}
    if (folder / "progress.txt").is_file() and (file := folder / "config.json").is_file():
        config = read_object(file)
        found["config"] = {
            key: config[key] for key in ("exp_name", "seed", "env_name") if key in config
        }
    return flat({tool: own for tool, own in found.items() if isinstance(own, dict)})


def read_yaml(file: Path) -> Any:
    """Return a YAML file's lists, dicts and text. Tags are passed over, so nothing is run."""
    import yaml

    text = read_text(file)
    try:
        if sum(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text)) > _MOST_ALIASES:
            raise InputError(f"{file}: the limit is {_MOST_ALIASES} aliases. Write them out.")
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{file}: this is not YAML. Correct it, or remove it. {error}") from None
