"""Photos or video to a posed capture."""

from pathlib import Path

from plumbsplat.progress import Reporter

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp")
VIDEO_SUFFIXES = (".mp4", ".mov", ".insv", ".osv", ".mkv", ".avi", ".m4v", ".webm", ".mts")


def is_pictures(sources: list[Path]) -> bool:
    """Whether every source is a video, a photo, or a folder with photos somewhere in it."""
    return all(
        any(path.suffix.lower() in PHOTO_SUFFIXES for path in source.rglob("*"))
        if source.is_dir()
        else source.suffix.lower() in PHOTO_SUFFIXES + VIDEO_SUFFIXES
        for source in sources
    )


def prepare_pictures(
    sources: list[Path], out: Path, *, report: Reporter, frames: int | None = None, lens: str = "auto"
) -> None:
    """Write a capture into the empty folder `out`.

    `frames` is the most to take from a video. `lens` is "auto", "fisheye", "pinhole" or "panorama".
    """
    raise NotImplementedError
