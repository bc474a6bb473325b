"""Variables that keep vLLM, as a library or as a server, from contacting anything or listening widely."""

import sys

_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"

#: These override whatever the process inherited.
QUIET = {
    # vLLM otherwise reports its use to its makers.
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    # It otherwise looks up its route to a public address, and listens on that interface.
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": _LOOPBACK,
    "NCCL_SOCKET_IFNAME": _LOOPBACK,
}

#: These give way to the target's `env`.
DEFAULTS = {
    # Binding would put every run on a node onto the same cores.
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    # Asking for the GPUs' names starts CUDA, which does not survive a fork.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
}
