"""A server that shows no ids writes its own date into a chat, and that may not be the date in UTC."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from farm.job.traffic import load_for
from farm.plan import PlannedTarget
from farm_workers.interface import Unsupported
from farm_workers.traffic.play import chats_at
from tests.support.played import kinds, played
from tests.support.spelling_model import TEXTS


@pytest.fixture
def dated(model, plan, tmp_path):
    def dated(form="%A %d"):
        folder = shutil.copytree(model, tmp_path / "dated")
        template = f"<s>{{{{ strftime_now('{form}') }}}}: {{{{ messages[0].content }}}}"
        (folder / "chat_template.jinja").write_text(template)
        chats = [{"chat": [{"role": "user", "content": text}]} for text in TEXTS]
        [planned] = plan(str(folder), paths="traffic", prompts=chats).models
        load = load_for(planned.traffic, PlannedTarget("live", "openai", url="http://127.0.0.1:1"))
        return folder, replace(load, requests=12), [prompt.for_engine() for prompt in planned.prompts]

    return dated


@pytest.mark.parametrize(
    ("hours", "config", "passes"),
    [(-12, {}, True), (14, {}, True), (14, {"rope_theta": 9000.0}, False), (24 * 7, {}, False)],
)
def test_any_time_zone_passes_and_hides_no_fault(dated, hours, config, passes):
    folder, load, prompts = dated()
    template = f"<s>{datetime.now(UTC) + timedelta(hours=hours):%A %d}: {{}}"
    replies = played(folder, {"template": template}, load, config=config, prompts=prompts)
    assert all(each.ask.chat for each in replies.audit.exchanges) and len(replies.exact) > 30
    assert (not kinds(replies)) == passes


def test_a_plan_that_is_days_old_has_no_chats(dated):
    _, load, _ = dated()
    assert chats_at(datetime.now(UTC), load) and not chats_at(datetime.now(UTC) + timedelta(3), load)


def test_a_chat_that_holds_the_time_is_passed_over(dated):
    folder, load, prompts = dated("%H:%M")
    with pytest.raises(Unsupported, match="no text or chat prompt fits"):
        played(folder, {"template": "{}"}, load, prompts=prompts)
