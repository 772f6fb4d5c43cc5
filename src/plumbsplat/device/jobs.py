"""The host's half of `simd.claim`: how many jobs a launch has, and how much working memory they need."""

from plumbsplat.device.choose import current_device

_GPU_WORKING_BYTES = 400 << 20


def plan_jobs(groups: int, blocks: int, slot_bytes: int) -> tuple[int, list[tuple[int, int]]]:
    """The number of slots of working memory, and each launch's first and end job."""
    device = current_device()
    if not device.is_gpu:
        return device.threads, [(0, groups)]
    slots = max(min(blocks, _GPU_WORKING_BYTES // slot_bytes), 1)
    return slots, [(32 * first, 32 * min(first + slots, blocks)) for first in range(0, blocks, slots)]
