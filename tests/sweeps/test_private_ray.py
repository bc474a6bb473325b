"""The Ray that `farm submit` starts for itself."""

import ipaddress
import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.drill.lab import wait_for
from tests.support.cli import Farm, quick_job, quick_target

pytestmark = pytest.mark.slow

#: Loaded by every Python process. It notes and stops a lookup or connection that polling would miss.
GUARD = """
import ipaddress, os, socket, sys

def is_local(host):
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host in (None, "", "localhost", socket.gethostname())
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback

def guard(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if not is_local(host):
        with open(os.path.join(os.path.dirname(__file__), "stopped"), "a") as file:
            print(sys.argv[0], event, host, file=file)
        raise PermissionError(host)

sys.addaudithook(guard)
open(os.path.join(os.path.dirname(__file__), f"guarded-{os.getpid()}"), "w").close()
"""


def is_loopback(address):
    parsed = ipaddress.ip_address(address)
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


def test_it_stays_on_loopback_and_leaves_nothing_behind(tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(GUARD)
    farm = Farm(tmp_path, tmp_path / "farm.db", {"PYTHONPATH": str(site)})
    submit = farm.start("submit", farm.write(quick_job(quick_target(fault={"pause": 0.2}))))
    driver, family, addresses, homes = psutil.Process(submit.pid), set(), set(), set()
    while submit.poll() is None:
        with suppress(psutil.Error):
            family |= {driver, *driver.children(recursive=True)}
        for process in family:
            with suppress(psutil.Error):
                addresses |= {end.ip for c in process.net_connections() for end in (c.laddr, c.raddr) if end}
                if process.name() == "gcs_server":
                    home = process.environ().get("HOME")
                    homes |= (
                        {home} if home and (tmp_path / home / "ray_bootstrap_config.yaml").exists() else set()
                    )
        time.sleep(0.2)
    assert submit.returncode == 0, submit.communicate()
    assert len(list(site.glob("guarded-*"))) > 4
    assert [file.read_text() for file in site.glob("stopped")] == []
    assert addresses
    assert [address for address in addresses if not is_loopback(address)] == []
    # That file is what keeps Ray from asking a cloud's metadata service.
    assert [(tmp_path / home).exists() for home in homes] == [False]
    _, alive = psutil.wait_procs(family, timeout=3)
    assert [
        process.cmdline() for process in alive if process.is_running() and process.status() != "zombie"
    ] == []


def processes_at(home):
    """The processes of the private Ray with this home, whoever their parent is by now."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] if process.environ().get("HOME") == home else []
    return found


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("started", ["raylet", "sleep"], ids=["as Ray starts", "in a run"])
def test_a_stream_of_signals_leaves_nothing_behind(tmp_path, sent, started):
    # A shell has its background jobs ignore Ctrl-C, and the driver would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    farm = Farm(tmp_path, tmp_path / "farm.db", {})
    job = quick_job(quick_target(fault={"do": "hang", "pids": str(tmp_path / "pids")}))
    with farm.start("submit", farm.write(job)) as submit:

        def named(name):
            with suppress(psutil.Error):
                return [p for p in psutil.Process(submit.pid).children(recursive=True) if p.name() == name]

        assert wait_for(lambda: named(started), lambda: submit.poll() is not None)
        home = named("gcs_server")[0].environ()["HOME"]
        assert processes_at(home)
        while submit.poll() is None:
            submit.send_signal(sent)
            time.sleep(0.005)
        complaint = submit.communicate()[1]
    assert (submit.returncode, "Traceback" in complaint) == (130, False), complaint
    assert (processes_at(home), Path(home).exists()) == ([], False)
