"""The steps of docs/operations.md, on hosts that have no systemd."""

import configparser
import json
import os
import secrets
import sys

from tests.support.cli import ROOT
from tests.support.postgres import programs

UNITS = ROOT / "infra" / "systemd"
#: Runs a command with the farm's settings, as the guide's shell and the units do.
WITH_SETTINGS = ("sh", "-c", 'set -a; . ./farm.env; exec "$@"', "sh")


def install(hosts, **settings):
    """Step 1. This checkout stands for each host's own."""
    token, password = secrets.token_hex(32), secrets.token_hex(24)
    for host in hosts:
        host.env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), host.env["PATH"]])
        host.env |= {"PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'workers'}", "OPENBLAS_NUM_THREADS": "1"}
        text = (UNITS / "farm.env.example").read_text()
        text = text.replace("PASSWORD", password) if host is hosts[0] else text
        host.file("farm.env").write_text(text)
        configure(host, RAY_AUTH_TOKEN=token, FARM_NODE_ADDRESS=host.address, **settings)
    return password


def configure(host, **settings):
    with host.file("farm.env").open("a") as file:
        file.writelines(f"{name}='{value}'\n" for name, value in settings.items())


def create_database(head, password):
    """Step 2, with a server of the host's own."""

    def as_postgres(program, *words):
        head.run("runuser", "-u", "nobody", "--", programs() / program, *words, PGHOST=str(head.disk))

    as_postgres("initdb", "-D", "data", "-A", "peer", "--no-sync")
    with head.file("data/pg_hba.conf").open("w") as file:
        file.write("local all all peer\nhost farm farm 10.0.0.0/24 scram-sha-256\n")
    as_postgres("pg_ctl", "start", "-w", "-D", "data", "-l", "data/log", "-o", f"-h '*' -k {head.disk}")
    as_postgres("psql", "-d", "postgres", "-c", f"CREATE USER farm PASSWORD '{password}'")
    as_postgres("createdb", "--owner", "farm", "--encoding", "UTF8", "--template", "template0", "farm")


def enable(host, unit, logs):
    """Runs a unit's command, and again whenever it ends."""
    parsed = configparser.ConfigParser(interpolation=None, strict=False)
    parsed.read(UNITS / f"{unit}.service")
    assert parsed["Service"]["Restart"] == "always"
    command = parsed["Service"]["ExecStart"].replace("/srv/logit-farm/.venv/bin/", "")
    command = command.replace("/srv/logit-farm", '"$1"')
    loop = f'while :; do {command}; echo "{unit} ended with status $?"; sleep 1; done'
    host.start(*WITH_SETTINGS, "sh", "-c", loop, "sh", ROOT, log=logs / f"{host.name}-{unit}.log")


def sql(head, statement):
    words = ("sh", "-c", 'exec "$0" "$FARM_DB" -XAtc "$1"', programs() / "psql", statement)
    return head.run(*WITH_SETTINGS, *words).stdout.splitlines()


def farm(host, *words, status=0):
    return host.run(*WITH_SETTINGS, "farm", *words, status=status)


def farm_json(host, *words, status=0):
    return json.loads(farm(host, *words, "--json", status=status).stdout)
