import os

import pytest
from hypothesis import settings

# Tests run side by side, and never read the settings or the home folder of whoever runs them.
os.environ["OMP_NUM_THREADS"] = "1"
for name in [name for name in os.environ if name.startswith("TRIMTAB_") and name != "TRIMTAB_TESTS_NEED_ALL"]:
    del os.environ[name]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.load_profile("seeded")

pytest.register_assert_rewrite("tests.desk", "tests.policies")
pytest_plugins = ["tests.service", "tests.browser", "tests.calls"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TRIMTAB_HOME", str(tmp_path / "home"))
    return tmp_path / "home"
