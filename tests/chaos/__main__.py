"""A seeded fault run. It exits with 1 if anything that must hold does not, and then keeps the processes' logs."""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos.run import run

parser = argparse.ArgumentParser(prog="make chaos", description=__doc__)
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

# As an exit, it lets the servers be ended, frozen ones too.
signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
folder, began = Path(tempfile.mkdtemp(prefix="trimtab-chaos-")), time.monotonic()
print(f"The logs are in {folder}", file=sys.stderr)
outcome = run(folder, options.faults, options.seed, lambda line: print(line, file=sys.stderr))
violations = outcome.violations
print(*outcome.figures(), *violations, sep="\n")
print(f"Seed {options.seed}, {(time.monotonic() - began) / 60:.1f} minutes. Violations: {len(violations)}")
if violations:
    sys.exit(1)
shutil.rmtree(folder)
