"""The Ray that `farm submit` starts for itself."""

import ipaddress
import time
from contextlib import suppress

import psutil

from tests.support.cli import Farm, quick_job, quick_target


def is_loopback(address):
    parsed = ipaddress.ip_address(address)
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


def test_it_stays_on_loopback_and_leaves_nothing_behind(tmp_path):
    farm = Farm(tmp_path, tmp_path / "farm.db", {})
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
    assert addresses
    assert [address for address in addresses if not is_loopback(address)] == []
    # That file is what keeps Ray from asking a cloud's metadata service.
    assert [(tmp_path / home).exists() for home in homes] == [False]
    _, alive = psutil.wait_procs(family, timeout=3)
    assert [
        process.cmdline() for process in alive if process.is_running() and process.status() != "zombie"
    ] == []
