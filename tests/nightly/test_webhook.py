import logging
import threading
from datetime import timedelta

import pytest

from farm.errors import BadInput
from farm.nightly.news import announce, notify
from farm.nightly.outbox import MOST_ATTEMPTS, deliver
from farm.nightly.webhook import post, slack_payload, webhook_url
from farm.store.columns import now
from tests.support.cli import quick_job, quick_target
from tests.support.webhook import SECRET, Webhook


def queue(database, *texts):
    announce(database, lambda _: {text: text for text in texts})


def test_findings_and_failures_are_told_once_and_trials_and_old_news_never(farm, database):
    def job(version, **fault):
        return quick_job(quick_target(fault={"version": version} | fault))

    bad = job("2", scale=1.1)
    farm.nights(job("1"), bad, status=1)
    with Webhook() as hook:
        farm.env |= hook.env
        farm.submit(job("4", do="raise"), "--trial", status=3)
        assert hook.requests == 0
        hook.statuses = [503]
        other = quick_job(quick_target(fault={"nan": True}, dtype="float16"), name="<!channel> & co")
        farm.nights(bad, job("3"), job("3"), bad, bad, job("4", do="raise"), other, status=1)

    assert [text.splitlines()[0].partition(" (")[0] for text in hook.texts] == [
        "Finding 1 fixed in sweep 5 of quick",
        "Finding 1 reopened in sweep 7 of quick",
        "Sweep 9 of quick failed: 1 of 1 runs ended in error",
        "Finding 2 opened in sweep 10 of &lt;!channel&gt; &amp; co",
    ]
    assert "something went wrong inside the engine" in hook.texts[2]
    assert not any(SECRET.encode() in file.read_bytes() for file in farm.folder.glob("farm.db*"))


def test_retries_back_off_keep_their_order_and_need_no_memory(any_database, hook, caplog):
    queue(any_database, "first", "second")
    hook.statuses = [500, 302, 429]
    moment, waits = now(), []
    while due := deliver(any_database, hook.url, lambda: moment):  # noqa: B023
        waits.append((due - moment).total_seconds())
        moment = due
    queue(any_database, "first")
    assert deliver(any_database, hook.url) is None
    assert waits == [1, 4, 120]
    assert hook.texts == ["first", "second"]
    assert "HTTP 500" in caplog.text and SECRET not in caplog.text


@pytest.mark.parametrize(("status", "tries"), [(400, 3), (404, MOST_ATTEMPTS)])
def test_a_message_that_cannot_be_delivered_makes_way(database, hook, status, tries, caplog):
    queue(database, "unwelcome", "next")
    hook.statuses = [status] * tries
    moment = now()
    while moment := deliver(database, hook.url, lambda: moment):
        pass
    assert hook.texts == ["next"]
    assert "giving up on: unwelcome" in caplog.text


def test_senders_side_by_side_send_each_message_once(any_database, hook):
    texts = [f"message {number}" for number in range(20)]
    queue(any_database, *texts)
    senders = [threading.Thread(target=deliver, args=(any_database, hook.url)) for _ in range(4)]
    [sender.start() for sender in senders]
    [sender.join() for sender in senders]
    deliver(any_database, hook.url, lambda: now() + timedelta(days=1))
    assert hook.texts == texts


def test_a_server_that_has_gone_is_named_without_its_address(hook):
    hook.__exit__()
    assert post(hook.url, {"text": "hello"}).why == "ConnectionRefusedError"


@pytest.mark.parametrize("url", [f"file:///{SECRET}", SECRET, f"http://[/{SECRET}", f"http://h:x/{SECRET}"])
def test_a_wrong_address_is_refused_unrepeated_and_fails_no_sweep(database, monkeypatch, caplog, url):
    monkeypatch.setenv("FARM_WEBHOOK", url)
    with pytest.raises(BadInput, match="FARM_WEBHOOK"):
        webhook_url()
    with caplog.at_level(logging.WARNING):
        notify(database, 1)
    assert "FARM_WEBHOOK" in caplog.text and SECRET not in caplog.text


def test_text_is_made_safe_for_slack(hook):
    text = slack_payload(f"<@U1> <http://a|b> \0 {hook.url} " + "&" * 9000)["text"]
    assert text.startswith("&lt;@U1&gt; &lt;http://a|b&gt; \\x00 *** &amp;")
    assert text.endswith("&amp;…") and text.count("&amp;") < 3000
