"""The scheduler, with the clock and the sweeps in the test's hands, and then for real."""

import signal
import threading
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import yaml
from sqlalchemy import select

from farm.nightly.child import ChildExit
from farm.nightly.scheduler import Scheduler
from farm.nightly.slots import SILENCE, latest_slot, take_turn
from farm.plan import Plan, Schedule
from farm.store.columns import now
from farm.store.schema import deliveries, schedule_slots
from farm.store.sweeps import create_sweep, update_sweep
from tests.support.cli import quick_job, quick_target

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


class World:
    """A clock, job files, and commands that take `duration` and record their sweeps as `farm` would."""

    def __init__(self, database, folder, start="2027-01-01 00:00", duration=timedelta(0)):
        self.database, self.folder, self.now, self.duration = database, folder, at(start), duration
        self.paths, self.commands = {}, []

    def job(self, name, cron, zone="UTC"):
        self.paths[name] = self.folder / f"{name}.yaml"
        job = quick_job(name=name, schedule={"cron": cron, "timezone": zone})
        self.paths[name].write_text(yaml.safe_dump(job))

    def scheduler(self):
        scheduler = Scheduler(self.database, list(self.paths.values()), self.launch)
        scheduler.check(self.now)
        return scheduler

    def launch(self, words):
        self.commands.append(Pretended(self, words))
        return self.commands[-1]

    def run(self, until, *schedulers, step=MINUTE):
        while self.now < at(until):
            for scheduler in schedulers:
                scheduler.step(self.now)
            self.now += step

    def starts(self):
        return [(f"{command.started:%d %H:%M}", command.words[0]) for command in self.commands]

    def rows(self, table):
        return self.database.read(lambda connection: connection.execute(select(table)).all())

    def news(self):
        return [row.payload["text"] for row in self.rows(deliveries)]


class Pretended:
    def __init__(self, world, words):
        self.world, self.words, self.started = world, words, world.now
        self.ending = None
        if words[0] == "resume":
            self.sweep = int(words[1])
            self.set("running")
            return
        self.job = next(name for name, path in world.paths.items() if str(path) == words[1])
        if "targets" not in world.paths[self.job].read_text():
            self.ending = ChildExit(2, "not a job")
            return
        plan, tags = Plan(self.job, None, (), (), ()), dict([words[3].split("=")])
        self.sweep = world.database.write(lambda c: create_sweep(c, plan, trial=False, tags=tags))

    def set(self, state):
        self.world.database.write(lambda connection: update_sweep(connection, self.sweep, state=state))

    def poll(self):
        if self.ending is None and self.world.now >= self.started + self.world.duration:
            self.set("finished")
            self.ending = ChildExit(0)
        return self.ending

    def stop(self):
        self.set("interrupted")


def test_a_year_with_two_schedulers_restarts_and_downtime(database, tmp_path):
    world = World(database, tmp_path)
    # In Paris 02:30 is missing on 28 March, and comes twice on 31 October. Sydney's changes are the reverse.
    world.job("paris", "30 2 * * *", "Europe/Paris")
    world.job("sydney", "30 2 * * 0", "Australia/Sydney")
    first = world.scheduler()
    for until in ("2027-03-28 00:30", "2027-07-10 12:00"):
        world.run(until, first, world.scheduler(), step=30 * MINUTE)
        first = world.scheduler()
    world.now = at("2027-07-20 12:00")
    # One restart falls in the repeated hour, between the two comings of 02:30.
    for until in ("2027-10-31 01:30", "2028-01-01 00:00"):
        world.run(until, world.scheduler(), world.scheduler(), step=30 * MINUTE)

    def local_starts(job, zone):
        times = (c.started.astimezone(ZoneInfo(zone)) for c in world.commands if c.job == job)
        return [(time.date(), f"{time:%H:%M}") for time in times]

    days = [date(2027, 1, 1) + DAY * count for count in range(365)]
    up = [day for day in days if not date(2027, 7, 10) < day <= date(2027, 7, 20)]
    paris = dict.fromkeys(up, "02:30") | {date(2027, 3, 28): "03:00", date(2027, 7, 20): "14:00"}
    assert local_starts("paris", "Europe/Paris") == sorted(paris.items())
    sundays = dict.fromkeys((day for day in up if day.weekday() == 6), "02:30")
    sydney = sundays | {date(2027, 10, 3): "03:00", date(2027, 7, 20): "22:00"}
    assert local_starts("sydney", "Australia/Sydney") == sorted(sydney.items())
    assert Counter(row.state for row in world.rows(schedule_slots)) == {
        "registered": 2,
        "finished": len(paris) + len(sydney),
    }


@pytest.mark.parametrize(("day", "hours"), [("2027-03-14 05:00", 23), ("2027-11-07 04:00", 25)])
def test_an_hourly_job_runs_every_real_hour_when_the_clocks_change(database, tmp_path, day, hours):
    world = World(database, tmp_path, day)
    world.job("hourly", "15 * * * *", "America/New_York")
    world.run(f"{at(day) + hours * HOUR:%F %T}", world.scheduler(), step=15 * MINUTE)
    assert [c.started for c in world.commands] == [at(day) + 15 * MINUTE + n * HOUR for n in range(hours)]


def test_a_long_downtime_owes_only_its_last_slot():
    every_minute, leap_day = Schedule("* * * * *"), Schedule("0 0 29 2 *")
    assert latest_slot(every_minute, at("1990-01-01"), at("2027-05-05 10:10:30")) == at("2027-05-05 10:10")
    assert latest_slot(leap_day, at("2020-03-01"), at("2027-05-05")) == at("2024-02-29")
    assert latest_slot(leap_day, at("2024-02-29"), at("2027-05-05")) is None


def test_schedulers_that_race_for_a_slot_have_one_winner(any_database):
    schedule, turns, barrier = Schedule("0 2 * * *"), [], threading.Barrier(6)

    def race(moment):
        barrier.wait()
        turns.append(any_database.write(lambda connection: take_turn(connection, "job", schedule, moment)))

    for moment in (at("2027-01-01 00:00"), at("2027-01-01 02:00")):
        threads = [threading.Thread(target=race, args=(moment,)) for _ in range(6)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    assert len(turns) == 12
    assert [turn.start.due_at for turn in turns if turn.start] == [at("2027-01-01 02:00")]


def test_a_slow_sweep_is_not_overlapped_and_is_followed_by_one_catch_up(any_database, tmp_path):
    world = World(any_database, tmp_path, duration=25 * MINUTE)
    world.job("slow", "*/10 * * * *")
    world.run("2027-01-01 00:50", world.scheduler(), world.scheduler())
    assert world.starts() == [("01 00:10", "submit"), ("01 00:35", "submit")]
    assert world.commands[1].words[-1] == "slot=2027-01-01T00:30Z"


def test_a_slot_waits_for_a_sweep_of_its_job_that_was_started_by_hand(database, tmp_path):
    world = World(database, tmp_path)
    world.job("job", "5 0 * * *")
    by_hand = Pretended(world, ["submit", str(world.paths["job"]), "--tag", "by=hand"])
    scheduler = world.scheduler()
    world.run("2027-01-01 00:20", scheduler)
    by_hand.poll()
    world.run("2027-01-01 00:30", scheduler)
    assert world.starts() == [("01 00:20", "submit")]


def test_a_stopped_scheduler_leaves_its_sweep_to_be_resumed_at_once(database, tmp_path):
    world = World(database, tmp_path, duration=HOUR)
    world.job("job", "5 0 * * *")
    for until in ("00:10", "00:20", "00:30", "02:00"):
        scheduler = world.scheduler()
        world.run(f"2027-01-01 {until}", scheduler)
        scheduler.stop()
    assert world.starts() == [("01 00:05", "submit")] + [(f"01 00:{m}", "resume") for m in (10, 20, 30)]
    assert [(row.state, row.sweep_id) for row in world.rows(schedule_slots)][1:] == [("finished", 1)]


def test_a_dead_schedulers_sweep_is_resumed_once_and_never_blocks_the_job(database, tmp_path, hook):
    world = World(database, tmp_path, duration=HOUR)
    world.job("job", "5 0 * * *")
    for until in ("00:10", "00:20"):
        world.run(f"2027-01-01 {until}", world.scheduler())
        world.commands[-1].set("interrupted")
    world.run("2027-01-02 00:10", world.scheduler())
    noticed = at("2027-01-01 00:10") + SILENCE
    assert world.starts() == [
        ("01 00:05", "submit"),
        (f"{noticed:%d %H:%M}", "resume"),
        ("02 00:05", "submit"),
    ]
    assert world.news() == ["Sweep 1 of job failed: its scheduler stopped\nfarm resume 1"]


def test_a_sweep_that_outlives_its_scheduler_is_left_to_finish(database, tmp_path):
    world = World(database, tmp_path, duration=20 * MINUTE)
    world.job("job", "5 0 * * *")
    world.run("2027-01-01 00:10", world.scheduler())
    survivor = world.scheduler()
    world.run("2027-01-01 00:30", survivor)
    world.commands[0].poll()
    world.run("2027-01-01 00:40", survivor)
    assert world.starts() == [("01 00:05", "submit")]
    assert world.rows(schedule_slots)[-1].state == "finished"


def test_job_files_are_followed_as_they_break_and_are_mended(database, tmp_path, hook):
    world = World(database, tmp_path)
    for name in ("good", "edited", "late"):
        world.job(name, "0 2 * * *")
    world.paths["late"].write_text("models: [")
    scheduler = world.scheduler()
    world.run("2027-01-01 12:00", scheduler, step=HOUR)
    world.paths["edited"].write_text("models: [canary:llama]")
    world.run("2027-01-02 12:00", scheduler, step=HOUR)
    world.job("edited", "0 20 * * *")
    world.job("late", "0 22 * * *")
    world.run("2027-01-03 00:00", scheduler, step=HOUR)

    done = [(row.job, f"{row.due_at:%d %H}", row.state) for row in world.rows(schedule_slots)]
    assert sorted(slot for slot in done if slot[2] != "registered") == [
        ("edited", "01 02", "finished"),
        ("edited", "02 02", "failed"),
        ("edited", "02 20", "finished"),
        ("good", "01 02", "finished"),
        ("good", "02 02", "finished"),
        ("late", "02 22", "finished"),
    ]
    # The pretended sweeps have no runs, which is a failure too.
    late, edited, slot = (text for text in world.news() if "every run was skipped" not in text)
    assert "late.yaml" in late and "edited.yaml" in edited
    assert slot == "The sweep of edited due at 2027-01-02T02:00Z failed to start: not a job"


def test_with_nothing_to_schedule_it_says_why(farm):
    failure = farm.run("scheduler", farm.write(quick_job()), "missing.yaml", status=2).stderr
    assert "job.yaml: the job has no schedule" in failure
    assert "missing.yaml" in failure


def test_for_real(farm, database, hook, ray_env):
    """One catch-up runs through `farm submit`, is stopped, and is resumed by the next scheduler."""
    farm.env |= ray_env
    pause = farm.folder / "paused"
    targets = quick_target(fault={"do": "hang", "once": str(pause)}), quick_target("bad", {"scale": 1.1})
    job = farm.write(quick_job(*targets, schedule="0 0 1 1 *"))
    lost = farm.write(quick_job(name="lost", models=["./nowhere"], schedule="0 0 1 1 *"), "lost.yaml")
    (farm.folder / "nowhere").mkdir()
    (farm.folder / "nowhere" / "config.json").write_text("{}")
    (farm.folder / "broken.yaml").write_text("targets: [")
    for name in ("quick", "lost"):
        database.write(lambda c, name=name: take_turn(c, name, Schedule("0 0 1 1 *"), now() - 800 * DAY))

    site = ("--report", "www", "--report-url", "https://127.0.0.1/logits")

    def until(done):
        scheduler = farm.start("scheduler", "broken.yaml", lost, job, *site)
        try:
            while not done():
                assert scheduler.poll() is None, scheduler.stderr.read()
                threading.Event().wait(0.1)
        finally:
            scheduler.send_signal(signal.SIGTERM)
            log = scheduler.communicate()[1]
        assert scheduler.returncode == 130
        return log

    def slots():
        query = select(schedule_slots.c.job, schedule_slots.c.state).order_by(schedule_slots.c.due_at)
        return dict(database.read(lambda connection: connection.execute(query).all()))

    log = until(lambda: slots()["quick"] == "failed" or (pause.exists() and slots()["lost"] == "failed"))
    assert slots() == {"quick": "released", "lost": "failed"}, log
    log += until(lambda: slots()["quick"] in ("finished", "failed"))

    assert "quick: resuming" in log and "quick: sweep 1 finished: 1 noise, 1 regression" in log
    assert hook.url not in log
    assert len(farm.json("status")) == 1
    broken, failed, finding = hook.texts
    assert "broken.yaml" in broken
    assert failed.startswith("The sweep of lost due at") and "no .safetensors weights" in failed
    assert finding.startswith("Finding 1 opened in sweep 1 of quick")
    assert finding.endswith("https://127.0.0.1/logits/sweep-1.html")
    assert "Finding 1" in (farm.folder / "www" / "index.html").read_text()
