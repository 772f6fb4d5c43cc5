"""What refinement changed, in words."""

from typing import Any

_LISTED = 4
"""At most so many lenses, and so many mountings, get a line each."""


def describe_corrections(corrections: dict[str, Any], units: str) -> list[str]:
    """Turn `metrics["refinement"]` into lines for the user. `units` are the scene's."""

    def length(value: float) -> str:
        return f"{100 * value:.2f} cm" if units == "metres" else f"{value:.2g} units"

    turn, shift = corrections["pose_turn_degrees"], corrections["pose_shift"]
    moved = shift["max"] + turn["max"] > 1e-6
    lenses = [lens for lens in corrections["lenses"] if lens["focal_percent"]]
    shutters = [
        f"  The shutter of {each['camera']}: a readout of {1e3 * each['readout']:.1f} ms, "
        f"and the blur of a {1e3 * each['exposure']:.1f} ms exposure."
        for each in corrections.get("shutters", [])
        if each["readout"] or each["exposure"]
    ][:_LISTED]
    if not moved and not lenses:
        return ["Refinement found no error in the poses or lenses, and left them as they were.", *shutters]
    lines = [
        f"Refinement moved the poses by a median of {turn['median']:.2f}° and {length(shift['median'])}, "
        f"and at most {turn['max']:.2f}° and {length(shift['max'])}."
        if moved
        else "Refinement found no error in the poses."
    ]
    for lens in lenses[:_LISTED]:
        lines.append(
            f"  The lens of {lens['camera']}: focal length {lens['focal_percent']:+.2f}%, "
            f"and its image moved by at most {lens['largest_shift_pixels']:.1f} px."
        )
    lines += shutters
    if not moved:
        return lines
    for mounting in corrections.get("mountings", [])[:_LISTED]:
        lines.append(
            f"  The mounting of {mounting['camera']}: {mounting['turn_degrees']:.2f}° and {length(mounting['shift'])}."
        )
    if "clock_seconds" in corrections:
        lines.append(f"  Add {corrections['clock_seconds']:+.3f} s to the cameras' clock to match the LiDAR's.")
    return lines
