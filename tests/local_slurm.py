"""A throwaway Slurm on loopback: two pretend nodes of 24 CPUs, with a key and ports of its own."""

import getpass
import os
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

TIMEOUT = 180
NODES = ("node1", "node2")
_SEARCH_PATH = f"{os.environ['PATH']}:/usr/sbin"
_PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "srun", "scontrol", "scancel", "squeue", "sinfo")

_CONFIGURATION = """\
ClusterName=mpinmf-tests
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket={folder}/munge.socket
SlurmUser={user}
SlurmdUser={user}
StateSaveLocation={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdSpoolDir={folder}/%n
SlurmdPidFile={folder}/%n.pid
MailProg=/bin/true

# Nothing is bound or confined, so only mpinmf keeps a job within its allocation.
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
MessageTimeout=60
KillWait=10

SlurmdParameters=config_overrides
NodeName=DEFAULT CPUs=24 RealMemory=65536
NodeName={nodes[0]} NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]}
NodeName={nodes[1]} NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]}
PartitionName=tests Nodes=ALL Default=YES
"""
# MPI takes the two nodes for two machines, and would pick a network card for the traffic between them.
# libfabric in place of UCX, whose addresses are too long for Slurm's PMI-2 to read reliably.
_ON_LOOPBACK = {
    "HYDRA_IFACE": "lo",
    "MPIR_CVAR_CH4_NETMOD": "ofi",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
}


def why_not():
    """The reason that Slurm cannot be started here, or an empty string."""
    if missing := [name for name in _PROGRAMS if not shutil.which(name, path=_SEARCH_PATH)]:
        return f"Slurm is not installed: there is no {missing[0]}"
    return "" if os.geteuid() == 0 else "Slurm's daemons need root"


class Slurm:
    """Commands in `environment` reach this Slurm and no other."""

    def __init__(self, folder):
        self._folder = folder
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("SLURM", "SBATCH_", "SRUN_", "OMP_NUM_THREADS"))
        }
        self.environment = inherited | _ON_LOOPBACK | {"SLURM_CONF": str(folder / "slurm.conf")}
        self.environment["PYTHONPATH"] = str(Path(__file__).parents[1])

    def attempt(self, *words):
        return subprocess.run(
            words, env=self.environment, capture_output=True, text=True, timeout=TIMEOUT, check=False
        )

    def run(self, *words):
        """The output of a command that must succeed."""
        done = self.attempt(*words)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def field(self, job, name):
        return re.search(rf"\b{name}=(\S+)", self.run("scontrol", "show", "job", job))[1]

    def wait_for(self, condition):
        deadline = time.monotonic() + TIMEOUT
        while not condition():
            if time.monotonic() > deadline:
                logs = [*self._folder.glob("*.log"), *Path().glob("slurm-*.out")]
                raise TimeoutError("".join(f"\n{log}:\n{log.read_text()[-2000:]}" for log in logs))
            time.sleep(0.1)

    def wait_for_all_jobs(self):
        self.wait_for(lambda: not self.run("squeue", "--noheader"))

    def cancel_all_jobs(self):
        self.run("scancel", "--partition=tests")
        self.wait_for_all_jobs()


def _free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def _kill_all_under(folder):
    """Job steps detach from the daemons. Tasks are known by their environment, and steps by their sockets."""
    members = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            paths = [process.environ().get("SLURM_CONF", "")]
            if process.name() == "slurmstepd":
                paths += [connection.laddr for connection in process.net_connections("unix")]
            if any(Path(path).is_relative_to(folder) for path in paths):
                process.kill()
                members.append(process)
    psutil.wait_procs(members, timeout=5)


@contextmanager
def running_slurm():
    # pytest's own folders can have names that are too long for a socket.
    with tempfile.TemporaryDirectory(prefix="slurm") as name, ExitStack() as stack:
        folder = Path(name)
        slurm = Slurm(folder)
        host, user, ports = socket.gethostname().split(".")[0], getpass.getuser(), _free_ports(3)
        text = _CONFIGURATION.format(host=host, user=user, ports=ports, folder=folder, nodes=NODES)
        (folder / "slurm.conf").write_text(text)
        (folder / "munge.key").write_bytes(secrets.token_bytes(128))
        (folder / "munge.key").chmod(0o600)
        # munged refuses a socket that others cannot reach.
        folder.chmod(0o711)

        def start(label, program, *arguments):
            # The kernel ends the daemon if pytest is killed before it can.
            words = ["setpriv", "--pdeathsig=KILL", shutil.which(program, path=_SEARCH_PATH), *arguments]
            with (folder / f"{label}.log").open("w") as log:
                streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
                daemon = stack.enter_context(subprocess.Popen(words, env=slurm.environment, **streams))
            stack.callback(daemon.kill)

        stack.callback(_kill_all_under, folder)
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        start("munge", "munged", "-F", *(f"--{flag}={folder}/munge.{end}" for flag, end in files.items()))
        slurm.wait_for((folder / "munge.socket").exists)
        start("controller", "slurmctld", "-D")
        for node in NODES:
            (folder / node).mkdir()
            start(node, "slurmd", "-D", "-N", node)
        slurm.wait_for(lambda: slurm.attempt("sinfo", "-hN", "-o%t").stdout.split() == ["idle"] * len(NODES))
        yield slurm
