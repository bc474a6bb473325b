"""Several hosts on one machine, on a network that has no route out. Making them takes root.

Each is a set of Linux namespaces that have no name, and a first process that waits for its input to close.
So however this process ends, the system ends every process of the hosts and removes their network and disks.
"""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

_NAMESPACES = ("--net", "--uts", "--mount", "--pid")
_PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
#: Debian's installer gives a machine's own name this loopback address.
_BOOT = """
hostname "$1"
mount -t tmpfs -o mode=1777 disk "$2"
mount -t tmpfs shm /dev/shm
mkdir -m 1777 "$2/tmp" "$2/home"
printf '127.0.0.1 localhost\\n127.0.1.1 %s\\n' "$1" >"$2/hosts"
mount --bind "$2/hosts" /etc/hosts
ip link set lo up
echo up
read -r _
"""


def can_make_hosts():
    return os.geteuid() == 0 and all(shutil.which(tool, path=_PATH) for tool in ("ip", "unshare", "nsenter"))


class Host:
    """`disk` is the same path on every host, and holds other files on each."""

    def __init__(self, name, address, disk, stack):
        self.name, self.address, self.disk = name, address, disk
        self.env = {"PATH": _PATH, "HOME": str(disk / "home"), "TMPDIR": str(disk / "tmp"), "LANG": "C.UTF-8"}
        boot = ["unshare", *_NAMESPACES, "--kill-child", "--mount-proc", "sh", "-ec", _BOOT, "sh", name, disk]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = stack.enter_context(subprocess.Popen(boot, env=self.env, start_new_session=True, **pipes))
        self._holder, self._started = holder, []
        stack.callback(self._power_off)
        assert holder.stdout.readline() == b"up\n"
        self.pid = holder.pid

    def file(self, name):
        """A file on this host's disk, by a path that works outside the host."""
        return Path(f"/proc/{self.pid}/root{self.disk}", name)

    def run(self, *words, status=0, **env):
        done = subprocess.run(self._inside(words), env=self.env | env, capture_output=True, text=True)
        assert done.returncode == status, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def start(self, *words, log):
        """It runs until it ends, or the host does."""
        with log.open("a") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            self._started.append(subprocess.Popen(self._inside(words), env=self.env, **streams))

    def _inside(self, words):
        # The holder stays outside the process namespace that it made for its child.
        spaces = ["--net", "--uts", "--mount", f"--pid=/proc/{self.pid}/ns/pid_for_children"]
        return ["nsenter", f"--target={self.pid}", *spaces, "env", f"--chdir={self.disk}", *map(str, words)]

    def _power_off(self):
        self._holder.stdin.close()
        for process in self._started:
            process.wait()


class Network:
    """Hosts at 10.0.0.1, 10.0.0.2 and so on. The first one holds the switch."""

    def __init__(self, names, disk, stack):
        self.hosts = [Host(name, f"10.0.0.{n}", disk, stack) for n, name in enumerate(names, 1)]
        self._switch("add name switch up type bridge")
        for host in self.hosts:
            self._switch(f"add name to-{host.name} up type veth peer name eth0 netns {host.pid}")
            self.connect(host)
            host.run("ip", "address", "add", f"{host.address}/24", "dev", "eth0")
            host.run("ip", "link", "set", "eth0", "up")

    def cut_off(self, host):
        """Its packets are lost, and neither end is told."""
        self._switch(f"set to-{host.name} nomaster")

    def connect(self, host):
        self._switch(f"set to-{host.name} master switch")

    def _switch(self, change):
        # Only outside the host do the other hosts' process ids mean anything.
        command = ["nsenter", f"--target={self.hosts[0].pid}", "--net", "ip", "link", *change.split()]
        subprocess.run(command, env={"PATH": _PATH}, check=True)


@contextmanager
def network(*names):
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(prefix="host", dir="/tmp") as disk, ExitStack() as stack:
        yield Network(names, Path(disk), stack)
