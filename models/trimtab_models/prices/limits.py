"""How much a reading may hold. 500 assets for 20 years are 2.5 million prices, and ten times that fits."""

from trimtab_models.errors import InputError

LARGEST_UNPACKED = 2**30
MOST_LINES = 30_000_000
MOST_WRITTEN_CELLS = 100_000_000
"""These three hold for all the files of one reading together."""
MOST_COLUMNS = 80_000
LONGEST_HEADER = 300
MOST_RECORDS = 100_000
MOST_ASSETS = 10_000
MOST_CELLS = 50_000_000
"""Dates by assets, priced or not."""

TOO_LARGE = f"unpacked, the files hold more than {LARGEST_UNPACKED >> 20:,} MiB"
TOO_MANY_CELLS = f"the files hold more than {MOST_WRITTEN_CELLS:,} cells"


def require_room(dates: int, assets: int) -> None:
    if assets > MOST_ASSETS:
        raise InputError(f"that makes {assets:,} assets, and there may be {MOST_ASSETS:,}")
    if dates * assets > MOST_CELLS:
        raise InputError(f"{dates} dates by {assets} symbols is more than {MOST_CELLS:,} cells")
