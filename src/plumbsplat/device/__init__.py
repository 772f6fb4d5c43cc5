"""Everything that differs between a CPU and a GPU. No other package asks which one it runs on."""

from plumbsplat.device.arrays import Floats, Ints, Lanes, Pool, download, floats, ints, lanes, upload, write
from plumbsplat.device.choose import Device, current_device, restart_device, use_device

__all__ = [
    "Device",
    "Floats",
    "Ints",
    "Lanes",
    "Pool",
    "current_device",
    "download",
    "floats",
    "ints",
    "lanes",
    "restart_device",
    "upload",
    "use_device",
    "write",
]
