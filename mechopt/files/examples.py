"""The problems that ship with the package."""

from pathlib import Path

from mechopt.formulations.errors import InputError, suggestion


def example_paths() -> dict[str, Path]:
    return {path.stem: path for path in sorted((Path(__file__).parent.parent / "examples").glob("*.toml"))}


def find_example(name: str) -> Path:
    if name not in (paths := example_paths()):
        raise InputError(f"{name}: no such file or bundled example; {suggestion(name, paths)}")
    return paths[name]
