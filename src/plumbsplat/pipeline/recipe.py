"""The choices that make one run of a capture differ from another."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self, get_args

from plumbsplat.capture.checks import whole_number
from plumbsplat.errors import InputError
from plumbsplat.sensors import Camera
from plumbsplat.stereo import SkyChoice
from plumbsplat.train import Length, LossFunction, Settings
from plumbsplat.train.plan import choose_shrink
from plumbsplat.train.stages import blocks_needed


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The options of `reconstruct` that affect its result. Each default means that the option was left out."""

    length: Length = field(default_factory=Length)
    hold_out: int | None = None
    lidar: bool = True
    sky: SkyChoice = "auto"
    seed: int = 0
    downscale: int = 1
    settings: Settings = field(default_factory=Settings)
    blocks: int | None = None
    loss: LossFunction | None = None
    shrink: float | None = None
    """How many times smaller than the capture's the photos are trained on."""
    began_in_0_1_0: bool = False
    """Whether release 0.1.0 began the run. That read less of a capture, and the run goes on with what it read."""
    corrects_drift: bool = True
    """False in a run that was begun before trajectories were corrected, which goes on with the given one."""

    def __post_init__(self) -> None:
        for name in ("hold_out", "seed", "downscale", "blocks"):
            object.__setattr__(self, name, _whole_number(name, getattr(self, name)))
        if self.sky not in get_args(SkyChoice):
            raise InputError(f"--sky is {self.sky!r}; give auto, yes or no")
        if self.seed < 0:
            raise InputError(f"--seed {self.seed} is negative; give 0 or more")
        if self.loss is not None and not callable(self.loss):
            raise InputError(f"loss is {self.loss!r}; give a function of a render and its camera")

    @property
    def in_blocks(self) -> bool:
        return (self.blocks or 1) > 1

    def completed(self, cameras: Sequence[Camera], *, devices: int = 1) -> Self:
        """Choose the length, the blocks and the photos' size, where they were left out."""
        needed = max(blocks_needed(cameras, self.settings, self.length), devices)
        blocks = self.blocks or min(needed, len(cameras))
        length = self.length.or_default(cameras, blocks=blocks)
        # Each device works on its own blocks for the whole length.
        shrink = self.shrink or choose_shrink(cameras, self.settings, length.scaled(steps=1, minutes=devices))
        return replace(self, length=length, blocks=blocks, shrink=shrink)

    def stored(self) -> dict[str, Any]:
        """Give the recipe as JSON values. A loss is stored by its name alone."""
        settings = asdict(self.settings)
        return vars(self) | {"length": asdict(self.length), "settings": settings, "loss": loss_name(self.loss)}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """Undo `stored`, apart from the loss. Damaged values raise KeyError or TypeError."""
        return cls(
            length=Length(**stored["length"]),
            settings=Settings(**stored["settings"]),
            shrink=float(stored.get("shrink", 1)),
            began_in_0_1_0=stored.get("began_in_0_1_0", "inputs" not in stored),
            sky=stored.get("sky", "auto"),
            corrects_drift=stored.get("corrects_drift", False),
            **{name: stored[name] for name in ("hold_out", "lidar", "seed", "downscale", "blocks")},
        )


def as_length(steps: Any, minutes: Any) -> Length:
    """Make a length from Python's or NumPy's numbers."""
    if minutes is not None and not isinstance(minutes, numbers.Real):
        raise InputError(f"--minutes is {minutes!r}; give a number")
    return Length(_whole_number("steps", steps), None if minutes is None else float(minutes))


def as_settings(settings: Settings | Mapping[str, Any] | None) -> Settings:
    """Take `Settings`, or make them from a mapping of their names to values."""
    if not isinstance(settings, Settings | Mapping | None):
        raise InputError(f"settings is {settings!r}; give Settings or a dict, or read a file with Settings.read")
    if isinstance(settings, Settings):
        return settings
    return Settings(**{str(name): value for name, value in (settings or {}).items()})


def loss_name(loss: LossFunction | None) -> str | None:
    """Name a loss by its function or class, which stays the same from one process to the next."""
    if loss is None:
        return None
    function = getattr(loss, "func", loss)  # that of a functools.partial
    return getattr(function, "__name__", type(function).__name__)


def _whole_number(name: str, value: Any) -> int | None:
    return None if value is None else whole_number(value, f"--{name.replace('_', '-')}")
