"""Problem files: TOML for every kind, and Gambit's .nfg for games."""

import tomllib
from pathlib import Path
from typing import Any

from mechopt.files.disk import PathLike, reading
from mechopt.files.examples import find_example
from mechopt.files.modules import module_for, words_in
from mechopt.formulations.errors import InputError

MAX_BYTES = 20_000_000

_READERS = "mechopt.files.kinds"


def load_problem(source: PathLike) -> Any:
    """Read a problem from a file, or from the bundled example of that name."""
    path = Path(source)
    if not path.is_file() and not path.suffix and len(path.parts) == 1:
        path = find_example(path.name)
    with reading(path, MAX_BYTES):
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeError:
            raise InputError("is not UTF-8 text; save it as UTF-8") from None
        if path.suffix.lower() == ".nfg":
            return module_for(_READERS, "kind", "game").read_nfg(text, path)
        document = parse_toml(text)
        if "kind" not in document:
            raise InputError(f"the key 'kind' is missing; choose from {', '.join(words_in(_READERS))}")
        return module_for(_READERS, "kind", document["kind"]).read(document, path)


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"is not valid TOML: {error}") from None
