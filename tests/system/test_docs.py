"""The manual's examples, run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.markets import random_walks
from tests.servers import TRIMTAB, program, serving
from tests.service import staffed
from trimtab_models.market.feasibility import require_feasible
from trimtab_models.market.mandate import Mandate

DOCS = Path(__file__).parents[2] / "docs"


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


def test_the_workflow_goes_from_prices_to_a_verified_log(tmp_path, home):
    program("jq", "jq")
    program("curl", "curl")
    home.mkdir()
    users = staffed(f"sqlite:///{home}/trimtab.db")
    random_walks(220).to_csv(tmp_path / "prices.csv")
    with serving("serve") as (_, started):
        variables = {"URL": started["url"], "MANAGER": users["manager"]["token"], "OFFICER": users["officer"]["token"]}
        variables |= {"PATH": f"{Path(TRIMTAB).parent}:{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
        script = ["bash", "-eo", "pipefail", "-c", example("workflow.md", "bash")]
        done = subprocess.run(
            script, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True, timeout=200
        )
    assert done.returncode == 0, done.stderr
    assert re.fullmatch(r"There is no evidence.*\nserving\napproved\nfilled\nThe log is whole.*\n", done.stdout)


def test_the_auditors_and_the_operators_examples_verify_a_live_log_and_a_restored_one(tmp_path, home):
    program("curl", "curl")
    home.mkdir()
    users = staffed(f"sqlite:///{home}/trimtab.db")
    with serving("serve") as (_, started):
        variables = {"URL": started["url"], "TOKEN": users["viewer"]["token"], "no_proxy": "127.0.0.1"}
        variables |= {"PATH": f"{Path(TRIMTAB).parent}:{os.environ['PATH']}"}
        script = ["bash", "-ec", example("log.md", "bash") + example("operations.md", "bash")]
        done = subprocess.run(script, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.search(r"as they were signed.*is restored.\nThe log is whole", done.stdout, re.DOTALL)


def test_the_notebook_example_prints_a_verdict(tmp_path):
    random_walks(220).to_csv(tmp_path / "prices.csv")
    done = subprocess.run(
        [sys.executable, "-c", example("research.md", "python")], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.startswith("There is no evidence"), done.stderr


def test_the_gymnasium_example_takes_a_step(tmp_path, monkeypatch, capsys):
    random_walks(220).to_csv(tmp_path / "prices.csv")
    monkeypatch.chdir(tmp_path)
    exec(example("agents.md", "python"))
    assert 900_000 < float(capsys.readouterr().out.split()[1]) < 1_100_000


def test_the_example_mandate_can_be_met():
    mandate = Mandate.model_validate_json(example("mandates.md", "json"))
    assert require_feasible(mandate, ["GLD", "IEF", "SPY", "TLT"]) is None
