"""The folder of reports, and the webhook's links to it."""

import pytest

from tests.support.cli import quick_job, quick_target


def test_each_sweep_is_published_before_the_webhook_links_to_it(farm, hook):
    site = farm.folder / "www" / "logits"
    farm.env |= {"FARM_REPORT": str(site), "FARM_REPORT_URL": "https://127.0.0.1/logits/"}
    bad = quick_job(quick_target(fault={"scale": 1.1}))
    farm.submit(bad, "--trial", status=1)
    assert not site.exists()
    farm.submit(bad, status=1)
    assert sorted(file.name for file in site.iterdir()) == ["index.html", "sweep-2.html"]
    assert "Finding 1" in (site / "index.html").read_text()
    assert hook.texts[0].endswith("\nhttps://127.0.0.1/logits/sweep-2.html")


def test_a_report_that_cannot_be_written_costs_neither_the_verdict_nor_the_news(farm, hook, caplog):
    (farm.folder / "file").touch()
    farm.env |= {"FARM_REPORT": "file", "FARM_REPORT_URL": "https://127.0.0.1/logits"}
    farm.submit(quick_job(quick_target(fault={"scale": 1.1})), status=1)
    assert "the report of sweep 1 was not written" in caplog.text
    assert hook.texts[0].startswith("Finding 1 opened") and "https" not in hook.texts[0]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--report-url", "https://127.0.0.1/"), "Name that with --report"),
        (("--report", "www", "--report-url", "www/logits"), "https://HOST/PATH"),
        (("--report", "job.yaml"), "cannot write"),
    ],
)
def test_the_scheduler_refuses_a_bad_site_at_once(farm, words, message):
    assert message in farm.run("scheduler", farm.write(quick_job()), *words, status=2).stderr
