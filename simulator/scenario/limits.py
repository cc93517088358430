"""The most that a scenario may hold. A replay at these limits still fits in a few gigabytes."""

MAX_HOURS = 366 * 24
MAX_NODES = 10_000
MAX_JOBS = 500_000
MAX_SERVICES = 20_000
MAX_USAGE_CELLS = 15_000_000  # what an import writes stays inside the limits on reading a table
YEARS = (31_536_000.0, 7_258_118_400.0)  # a start lies between 1971 and 2200, in Unix seconds
MAX_PHASES = 100
MAX_SECONDS = 10 * 366 * 86_400  # from the start, either way; a Unix time by mistake exceeds it
MAX_AMOUNT = 1e9  # of cores, GiB, devices or watts
MAX_SETTINGS_BYTES = 2**20
