import pytest
from playwright.sync_api import expect

from tests.browser import MARKUP
from tests.desk import ok
from tests.markets import random_walks
from trimtab.jobs.service import oldest_queued
from trimtab_workers.runner import run_job


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_an_officer_reads_a_sweeps_card_takes_it_away_and_compares_it(desk, work, page, database, config, tmp_path):
    def run_all(*queues):
        while job_id := oldest_queued(database, queues):
            run_job(database, config, job_id)

    portfolio = desk.open(random_walks(420, 2).rename(columns={"A": MARKUP}), name=MARKUP)
    sweep = ok(desk.submit(portfolio, kind="sweep", options={"updates": [2]}, seeds=[0, 1]))
    run_all("gpu")
    page.goto(f"/models/{desk.wait(sweep)['model_id']}")
    expect(page.locator("#no-card")).to_contain_text("is being made")
    expect(page.locator("#luck")).to_contain_text("the best of 2 trials")
    expect(page.locator("#ranking tbody tr")).to_have_count(2)

    run_all("card")
    ok(desk.judge(work(portfolio, agent="equal-weight")["model_id"]))
    page.reload()
    expect(page.locator("#brief")).to_contain_text("one of 3 trials")
    expect(page.locator("#seeds tbody tr")).to_have_count(5)
    expect(page.locator(".chart.js-plotly-plot")).to_have_count(7)
    expect(page.locator("#holdings .legendtext").filter(has_text=MARKUP)).to_have_count(1)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the model card").click()
    download.value.save_as(tmp_path / "card.html")

    page.get_by_role("link", name="Compare with the model in service").click()
    expect(page.locator("thead")).to_contain_text(f"1. {MARKUP}: equal-weight v2")
    page.get_by_role("link", name="Models").click()
    for box in page.get_by_role("checkbox").all():
        box.check()
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".chart .scatterlayer .trace")).to_have_count(3)

    with page.context.browser.new_context(offline=True) as offline:
        saved = offline.new_page()
        saved.goto((tmp_path / "card.html").as_uri())
        expect(saved.locator(".chart.js-plotly-plot")).to_have_count(7)
        expect(saved.locator("#verdict")).to_contain_text("There is no evidence")
        expect(saved.get_by_role("heading", level=1)).to_have_text(f"{MARKUP}: direct v1")
