"""A capture's `lidar/` folder: scans with a trajectory, surveyed stations, or a merged cloud."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np

from plumbsplat.errors import InputError
from plumbsplat.lidar.cloud import METRES
from plumbsplat.lidar.formats import point_files, read_viewpoint
from plumbsplat.lidar.noise import MIN_NOISE, SAMPLED_SWEEPS, estimate_noise, scatter_between_scans
from plumbsplat.lidar.placing import ScanFiles
from plumbsplat.lidar.scans import BYTES_PER_RETURN, Scans, Sweep, evenly_spread, thinned
from plumbsplat.lidar.times import file_time
from plumbsplat.lidar.trajectory import LAYOUT, Trajectory, read_trajectory
from plumbsplat.lidar.walks import Walk, is_walk, read_walk
from plumbsplat.limits import host_memory

NO_ORIGINS = (
    "The LiDAR cloud has no sensor positions, so it is used as a measured surface, and free space is unknown. "
    "Separate scans with a trajectory.txt, or E57 stations, would also clear floaters."
)
_MEMORY_SHARE = 0.25  # that the returns may fill
_SENSOR_FORMATS = (".pcd", ".ply", ".bin")  # numbered files of other formats are usually tiles or stations
_UNREAD_FORMATS = (".npy", ".npz", ".pcap", ".bag", ".mcap", ".lvx", ".lvx2", ".fls", ".rcs", ".rcp", ".zfs", ".asc")


@dataclass
class _LoadedScans:
    """The sweeps of all files, and what the user should be told about them."""

    sweeps: list[Sweep] = field(default_factory=list)
    has_origins: bool = True
    kept_share: float = 1.0
    empty_files: list[Path] = field(default_factory=list)
    metres_per_unit: tuple[float, float, float] = METRES


@dataclass(frozen=True, eq=False)
class ScanFolder:
    """A folder's scans, once it is known how they are placed. `lost` are those that no pose is known for."""

    path: Path
    files: ScanFiles
    lost: list[Path]
    walk: Walk | None

    @classmethod
    def open(cls, folder: Path, *, to_metres: bool = True) -> Self:
        """Look at a folder of scans, or at one point file."""
        paths, walk = point_files(folder), None
        trajectory = _find_trajectory(folder, paths)
        if trajectory and is_walk(paths):
            walk = read_walk(paths, trajectory)
            paths = list(walk.sweeps)
        lost = {each for each in paths if trajectory and (t := file_time(each)) is not None and trajectory.is_lost(t)}
        if len(lost) == len(paths):
            raise InputError(f"{folder}: trajectory.txt has lost tracking at the time of every scan; give other poses")
        kept = [path for path in paths if path not in lost]
        files = ScanFiles(kept, trajectory, {}, True, held=walk.sweeps) if walk else ScanFiles.of(kept, trajectory)
        return cls(folder, replace(files, to_metres=to_metres), sorted(lost), walk)

    def read(
        self, *, noise: float | None = None, most: int | None = None, corrected: Trajectory | None = None
    ) -> Scans:
        """Do the rest of `read_scans`. A `corrected` trajectory places the scans instead of the folder's own."""
        if noise is not None and not 0 < noise < math.inf:
            raise InputError(
                f"a range noise of {noise} is not a distance; give a positive number of metres, such as 0.02"
            )
        files = replace(self.files, corrected=corrected)
        # How many origins a moving sweep needs depends on the noise, so a few files are read for that first.
        range_noise = noise or (_sample_noise(files) if files.trajectory else None)
        most = most or int(_MEMORY_SHARE * host_memory() / BYTES_PER_RETURN)
        loaded = _load(files, tolerance=range_noise or MIN_NOISE, max_returns=most)
        if not loaded.sweeps:
            raise InputError(f"{self.path}: its scans hold no returns; export them again, or pass --no-lidar")
        if noise is None:
            range_noise = range_noise or estimate_noise(loaded.sweeps, has_origins=loaded.has_origins)
            noise = max(range_noise, scatter_between_scans(loaded.sweeps))
        return Scans(
            tuple(loaded.sweeps), noise, loaded.has_origins, tuple(_notes(self, loaded)), loaded.metres_per_unit
        )


def read_scans(
    folder: str | Path, *, noise: float | None = None, most: int | None = None, to_metres: bool = True
) -> Scans:
    """Read every scan in a folder in order of time, or one point file, as beams in the world in metres.

    `noise` is the standard deviation of a range in metres, and is estimated if None. Of more than `most` returns, by
    default what fits in a quarter of the memory, an even share is kept. Unless `to_metres`, a unit that a file states
    is ignored.
    """
    return ScanFolder.open(Path(folder), to_metres=to_metres).read(noise=noise, most=most)


def read_cloud(path: str | Path) -> np.ndarray:
    """Read all the points (N, 3) of one file, in metres and float64, and put them where the file's own poses say."""
    path = Path(path)
    parts = [cloud.world_points for cloud in ScanFiles.of([path]).clouds(path)]
    if not parts:
        raise InputError(f"{path}: it holds no points; export it again")
    return np.concatenate(parts)


def _find_trajectory(folder: Path, paths: Sequence[Path]) -> Trajectory | None:
    path = folder / "trajectory.txt"
    if path.exists():
        return read_trajectory(path)
    timed = [scan for scan in paths if file_time(scan) is not None and scan.suffix.lower() in _SENSOR_FORMATS]
    if sum(read_viewpoint(scan) is None for scan in timed) > max(1, len(timed) / 2):
        raise InputError(
            f"{path}: no such file, though the scans are named by time; write the sensor's poses there as {LAYOUT}, "
            "or, if the files are tiles of one cloud in the world's frame, name them like tile1.ply"
        )
    return None


def _sample_noise(files: ScanFiles) -> float:
    """Estimate the range noise from the first part of a few files."""
    paths = [files.paths[index] for index in evenly_spread(len(files.paths), most=SAMPLED_SWEEPS)]
    placed = [files.sweep(path, part, tolerance=MIN_NOISE) for path in paths for part in islice(files.clouds(path), 1)]
    return estimate_noise([sweep for sweep, _ in placed], has_origins=all(has_origins for _, has_origins in placed))


def _load(files: ScanFiles, *, tolerance: float, max_returns: int) -> _LoadedScans:
    """Read every file, and halve the share of returns that is kept whenever they pass `max_returns`."""
    loaded, count, rng = _LoadedScans(), 0, np.random.default_rng(0)

    def share_of(sweep: Sweep, share: float) -> Sweep:
        return thinned([sweep], most=math.ceil(share * sweep.count), rng=rng)[0]

    for path in files.paths:
        sweeps_before = len(loaded.sweeps)
        for cloud in files.clouds(path):
            sweep, has_origins = files.sweep(path, cloud, tolerance=tolerance)
            loaded.sweeps.append(share_of(sweep, loaded.kept_share))
            loaded.has_origins &= has_origins
            if cloud.metres_per_unit != METRES:
                loaded.metres_per_unit = cloud.metres_per_unit
            count += loaded.sweeps[-1].count
            if count > max_returns:
                for index, kept in enumerate(loaded.sweeps):
                    loaded.sweeps[index] = share_of(kept, 0.5)
                loaded.kept_share /= 2
                count //= 2
        if len(loaded.sweeps) == sweeps_before:
            loaded.empty_files.append(path)
    return loaded


def _notes(opened: ScanFolder, loaded: _LoadedScans) -> list[str]:
    """Say what was decided for the user, and what was left out."""
    folder, files, lost = opened.path, opened.files, opened.lost
    notes = [] if loaded.has_origins else [NO_ORIGINS]
    if loaded.metres_per_unit != METRES:
        horizontal, _, vertical = loaded.metres_per_unit
        notes.append(
            "The scans are converted to metres, as their coordinate system says: "
            f"x and y times {horizontal:.9g}, and z times {vertical:.9g}."
        )
    if opened.walk:
        notes += opened.walk.notes
    elif files.in_world:
        notes.append("The scans are already in the world's frame, so their poses only say where the beams start.")
    elif files.viewpoints:
        notes.append("The scans are moved into the world by the poses in their VIEWPOINT lines.")
    if loaded.kept_share < 1:
        notes.append(f"The scans would not fit in memory, so one return in {1 / loaded.kept_share:.0f} is used.")

    total = len(files.paths) + len(lost)
    for skipped, cause in ((lost, "were taken while tracking was lost"), (loaded.empty_files, "hold no returns")):
        if skipped:
            notes.append(f"{len(skipped)} of {total} scans {cause} and are skipped, such as {skipped[0].name}.")
    beside = sorted(folder.iterdir()) if folder.is_dir() else []
    unread = [
        each for each in beside if each.name[0] != "." and (each.suffix.lower() in _UNREAD_FORMATS or each.is_dir())
    ]
    if unread:
        notes.append(f"Subfolders and other formats in {folder.name}/ are not read, such as {unread[0].name}.")
    return notes
