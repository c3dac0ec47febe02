"""A recording's fit, in one line."""

from pillars.sensor.coverage import is_reached, reach_of
from pillars.sensor.estimation import RecordingFit
from pillars.sensor.units import UNITS


def fit_summary(recording: RecordingFit, searched: bool = True) -> str:
    """What is changed, as the settings that would state it, and how far the search reaches."""
    fit, changes = recording.fit, []
    if fit.units != 1:
        names = {metres: name for name, metres in UNITS.items()}
        changes.append(f"units={names.get(fit.units or 1, fit.units)}")
    if recording.usual.is_placed:
        changes.append(f"each {'window' if fit.windows else 'cloud'} is set on its own ground")
    else:
        angles = {"pitch": fit.pitch, "roll": fit.roll, "z_offset": fit.z_offset}
        changes += [f"{name}={value:g}" for name, value in angles.items() if value]
    if fit.intensity_levels:
        changes.append(f"intensity up to {fit.intensity_levels[-1]:g} is matched to the model's")
    elif fit.intensity_factor != 1:
        changes.append(f"intensity_factor={fit.intensity_factor:.3g}")
    sentences = [f"{', '.join(changes) or 'nothing is changed'}."]
    if not recording.has_ground:
        sentences.append("There is no clear ground, so nothing is levelled.")
    if searched:
        sentences.append(_reach(recording))
    return " ".join(sentences)


def _reach(recording: RecordingFit) -> str:
    fit, task = recording.fit, recording.task
    if fit.windows:
        return "The whole cloud is searched, window by window."
    least, most = reach_of(task, fit.turns or 1)
    where = f"all round to {least:.0f} m, and in places to {most:.0f} m"
    if least < 1:
        x0, y0, _, x1, y1, _ = task.grid.range
        where = f"x from {x0:g} to {x1:g} m and y from {y0:g} to {y1:g} m"
    reached = is_reached(task, recording.usual.xy, fit.turns or 1)
    share = f": {reached.mean():.1%} of the points" if len(reached) else ""
    return f"The search covers {where}{share}."
