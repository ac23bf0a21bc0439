"""Durations, in the unit that suits them."""


def format_duration(seconds: float) -> str:
    for limit, unit, name in ((100, 1, "s"), (6000, 60, "min"), (172800, 3600, "hours")):
        if seconds < limit:
            return f"{seconds / unit:.{name == 'hours':d}f} {name}"
    return f"{seconds / 86400:.1f} days"
