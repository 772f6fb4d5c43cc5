"""Finding the user's files and their masks, without the litter."""

import os
from collections.abc import Iterator
from pathlib import Path

FOLDER_MASK = "mask.png"
_RESULTS = ("capture.json", "images"), ("cameras.json", "splats.ply")  # what a capture holds, and a run


def is_shown(name: str) -> bool:
    return not name.startswith(".") and name not in ("masks", FOLDER_MASK, "__MACOSX")


def files_under(root: Path) -> Iterator[Path]:
    """All but hidden files, masks, and the captures and runs below it. Linked folders are followed once."""
    seen = set()

    def is_wanted(folder: Path) -> bool:
        is_result = any(all(os.access(folder / name, os.F_OK) for name in names) for names in _RESULTS)
        return is_shown(folder.name) and not is_result and folder.resolve() not in seen

    for folder, folders, names in os.walk(root, followlinks=True):
        seen.add(Path(folder).resolve())
        folders[:] = sorted(name for name in folders if is_wanted(Path(folder, name)))
        yield from (Path(folder, name) for name in sorted(names) if is_shown(name))


def mask_of(path: Path, root: Path) -> Path | None:
    """A picture's own, in `root/masks`, or else its folder's."""
    own = root / "masks" / path.relative_to(root / "images" if path.is_relative_to(root / "images") else root)
    masks = own.with_name(f"{own.name}.png"), own.with_suffix(".png"), path.with_name(FOLDER_MASK)
    return next(filter(Path.is_file, masks), None)
