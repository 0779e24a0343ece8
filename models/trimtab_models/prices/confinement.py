"""Converts workbooks and Parquet files in a process of their own, which is ended if it takes too much.

Their parsers are native code that believes what a file says. A workbook of 5 kB with one far cell takes gigabytes, as
does Parquet that repeats one long text, and no check of declared sizes catches every such file.
"""

import json
import subprocess
import sys
from collections.abc import Generator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from trimtab_models.errors import InputError
from trimtab_models.prices import converter

BASE_MEGABYTES, MEGABYTES_PER_MEGABYTE, MOST_MEGABYTES = 1500, 100, 8000
BASE_SECONDS, SECONDS_PER_MEGABYTE = 60, 3
"""Of processor time, so that a busy machine refuses nothing that a quiet one reads."""


def converted(files: Sequence[tuple[str, bytes]], sheet: str | None, mark: str) -> Generator[dict[str, str]]:
    """For each suffix and content in turn, the text of each sheet. One process serves them all."""
    with TemporaryDirectory(prefix="trimtab-") as name, Path(name, "output").open("w+") as output:
        Path(name, converter.MANIFEST).write_text(json.dumps([[suffix for suffix, _ in files], sheet, mark]))
        for number, (_, content) in enumerate(files):
            Path(name, str(number)).write_bytes(content)
        # -P keeps modules in the current folder from shadowing the installed ones.
        command = [sys.executable, "-P", "-m", converter.__name__, name]
        with psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.DEVNULL) as child:
            excess = _watch(child, sum(len(content) for _, content in files) / 1e6)
        output.seek(0)
        for _ in files:
            if not (line := output.readline()).endswith("\n"):
                cause = excess or "its reader broke down"
                raise InputError(f"{cause}: it is damaged, or unpacks to far more than its size. Save it as CSV")
            if isinstance(sheets := json.loads(line), str):
                raise InputError(sheets)
            yield sheets


def _watch(child: psutil.Popen, megabytes: float) -> str | None:
    """Wait for its end, and say what it took too much of, if anything."""
    memory = min(MOST_MEGABYTES, BASE_MEGABYTES + MEGABYTES_PER_MEGABYTE * megabytes)
    seconds, excess = BASE_SECONDS + SECONDS_PER_MEGABYTE * megabytes, None
    try:
        while excess is None and child.poll() is None:
            with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
                if child.memory_info().rss > memory * 1e6:
                    excess = f"reading it takes more than {memory:,.0f} MB of memory"
                elif child.cpu_times().user > seconds:
                    excess = f"reading it takes more than {seconds:.0f} seconds"
                child.wait(0.02)
    finally:
        with suppress(psutil.NoSuchProcess):
            child.kill()
    return excess
