"""`pillars train`"""

from pillars.cli.config import Request
from pillars.cli.runs import open_run


def run(request: Request) -> None:
    with open_run(request) as opened:
        # Imported only now: Lightning takes seconds to load, and until the settings are on the
        # disk a killed run has nothing to resume from.
        from pillars.cli.fitting import fit

        fit(opened)
