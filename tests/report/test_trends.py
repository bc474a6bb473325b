"""What a series' chart says about its software."""

from contextlib import closing

from farm.report import scope
from farm.report.trends import most_urgent, trends
from farm.store.history import period_of, standings
from farm.store.migrate import open_database
from tests.support.cli import quick_job, quick_target, verdicts


def test_a_failure_is_labelled_with_its_own_version(farm):
    faults = {"1.0": {}, "2.0": {"scale": 1.01}, "3.0": {}, "4.0": {"do": "refuse", "on": "load"}}
    targets = [quick_target(f"v{version}", {"version": version} | fault) for version, fault in faults.items()]
    sweep = farm.submit(quick_job(*targets, prompts=[{"ids": [1, 5, 9] * 8}]), status=1)
    assert list(verdicts(sweep).values()) == ["noise", "regression", "noise", "skipped"]

    def chart(connection):
        period = period_of(connection, None, scope.HISTORY)
        return trends(connection, period, most_urgent(standings(connection, period))).shown

    with closing(open_database(farm.db)) as database:
        (trend,) = database.read(chart)
    assert trend.changes == {1: "2.0"}
