"""Environments, with real uv installs. Most come from wheels made on the spot, with no index."""

import functools
import http.server
import json
import os
import subprocess
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import pytest
import uv

from farm.environments import cache as environments
from farm.environments.cache import build, resolve, satisfied_here
from farm.environments.uv import uv_settings
from farm.errors import BadInput, FarmError
from farm.fleet.provision import provision
from farm.plan import PlannedTarget

NUMPY = f"numpy=={metadata.version('numpy')}"
TORCH = metadata.version("torch")

BACKEND = """
import shutil
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    return shutil.copy("alpha-1.0-py3-none-any.whl", wheel_directory).rpartition("/")[2]
"""


def wheel(folder, name, version, *requires, value=None):
    folder.mkdir(parents=True, exist_ok=True)
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}.py", f"value = {value or version!r}")
        archive.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
        )
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return path


def output(environment, code):
    return subprocess.check_output([environment.python, "-I", "-c", code], text=True).strip()


def value_of(module, lock):
    return output(build(lock), f"import {module}; print({module}.value)")


@pytest.fixture
def no_settings(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("FARM_CACHE", str(tmp_path / "my cache"))


@pytest.fixture
def wheels(tmp_path, monkeypatch, no_settings):
    """The only source of packages."""
    folder = tmp_path / "wheels"
    wheel(folder, *NUMPY.split("=="))
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    return folder


@pytest.fixture
def served(tmp_path):
    """A folder, and the loopback address at which it is served."""
    (tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield tmp_path / "served", f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_an_unpinned_package_picks_up_a_release_and_a_pinned_one_needs_no_uv(wheels, monkeypatch):
    wheel(wheels, "alpha", "1.0", "beta")
    wheel(wheels, "beta", "1.0")
    wheel(wheels, "numpy", "99.0")
    first = ("alpha==1.0", "beta==1.0", NUMPY)
    assert resolve(["alpha"]) == resolve(["alpha==1.0"]) == resolve(["alpha==1.*"]) == first
    wheel(wheels, "alpha", "1.1", "beta")
    wheel(wheels, "beta", "2.0")
    assert resolve(["alpha"]) == resolve(["alpha==1.*"]) == ("alpha==1.1", "beta==2.0", NUMPY)
    assert resolve(["numpy"]) == ("numpy==99.0",)
    assert build(first).built
    monkeypatch.delattr(uv, "find_uv_bin")
    assert resolve(["alpha==1.0"]) == first
    assert not build(first).built
    assert value_of("beta", first) == "1.0"


def test_a_conflict_is_told_in_the_resolvers_words(wheels):
    wheel(wheels, "alpha", "1.0", "beta<1")
    wheel(wheels, "beta", "1.0")
    with pytest.raises(FarmError, match=r"(?s)Cannot resolve alpha, beta==1.0.*depends? on beta<1"):
        resolve(["alpha", "beta==1.0"])


def test_only_torch_and_what_it_needs_are_shared(wheels):
    wheel(wheels, "alpha", "1.0", "torch>=2", "filelock")
    wheel(wheels, "filelock", "99.0")
    wheel(wheels, "torch", "99.0")
    lock = resolve(["alpha"])
    assert lock == ("alpha==1.0", "filelock==99.0", NUMPY)
    code = """
import filelock, json
from importlib import metadata, util
found = list(filter(util.find_spec, ["torch", "sympy", "mpmath", "transformers", "scipy", "farm"]))
print(json.dumps([found, metadata.version("torch"), metadata.version("filelock"), filelock.value]))
"""
    assert json.loads(output(build(lock), code)) == [["torch", "sympy", "mpmath"], TORCH, "99.0", "99.0"]


def test_a_target_gets_its_own_torch_only_by_naming_or_needing_one(wheels):
    own = wheel(wheels, "torch", "99.0")
    wheel(wheels, "engine", "1.0", "torch>=2")
    wheel(wheels, "engine", "2.0", "torch==99.0")
    wheel(wheels, "vision", "1.0", "engine")
    assert resolve(["torch"]) == (NUMPY, "torch==99.0")
    assert resolve([str(own)]) == (NUMPY, f"torch @ {own.as_uri()}")
    assert resolve(["vision"]) == ("engine==1.0", NUMPY, "vision==1.0")
    lock = resolve(["engine"])
    assert lock == ("engine==2.0", NUMPY, "torch==99.0")
    assert value_of("torch", lock) == "99.0"


def test_what_the_shared_torch_needs_is_respected(wheels):
    wheel(wheels, "alpha", "1.0", "sympy<1")
    wheel(wheels, "sympy", "0.1")
    with pytest.raises(FarmError, match=r"(?s)sympy.*Add a torch"):
        resolve(["alpha"])


def test_a_lock_from_a_node_with_another_torch_is_refused_and_leaves_nothing(wheels):
    wheel(wheels, "alpha", "1.0", "torch>=99")
    with pytest.raises(FarmError, match=r"alpha 1.0 needs torch>=99, and this node has"):
        build(["alpha==1.0", NUMPY])
    assert not list(Path(os.environ["FARM_CACHE"]).glob("environments/*/"))


def test_builds_at_the_same_time_build_once(wheels):
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(build, 3 * [[NUMPY]]))
    assert sorted(result.built for result in results) == [False, False, True]
    assert len({result.python for result in results}) == 1


def test_a_build_that_was_killed_is_done_again(wheels):
    pid = os.fork()
    if not pid:
        try:
            environments.lend = lambda *_: os._exit(9)
            build([NUMPY])
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 9
    environment = build([NUMPY])
    assert environment.built
    assert output(environment, "from importlib import metadata; print(metadata.version('torch'))") == TORCH
    assert len(list(Path(os.environ["FARM_CACHE"]).glob("environments/*/"))) == 1


def project(folder, value):
    wheel(folder, "alpha", "1.0", value=value)
    (folder / "backend.py").write_text(BACKEND)
    if not (folder / "pyproject.toml").exists():
        system = 'requires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
        (folder / "pyproject.toml").write_text(f"[build-system]\n{system}")


@pytest.mark.parametrize("kind", ["folder", "wheel", "url", "git"])
@pytest.mark.slow
def test_a_source_is_installed_again_when_it_changes(kind, wheels, served, monkeypatch):
    folder, address = served
    monkeypatch.chdir(folder)
    source, name = folder / "source", "alpha-1.0-py3-none-any.whl"
    package = {
        "folder": "./source",
        "wheel": f"source/{name}",
        "url": f"alpha @ http://{address}/source/{name}",
        "git": f"git+{source.as_uri()}",
    }[kind]
    for age, value in enumerate(["first", "second"]):
        project(source, value)
        os.utime(source / name, (1e9 + 10 * age,) * 2)
        if kind == "git":
            git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
            for command in (["init", "-q"], ["add", "."], ["commit", "-qm", value]):
                subprocess.run([*git, *command], check=True)
        assert value_of("alpha", resolve([package])) == value
    assert not build(resolve([package])).built


#: Like llama-cpp-python's, it builds what CMAKE_ARGS says. Like vLLM's, it needs a variable to run at all.
COMPILER = """
import os, zipfile
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    if os.environ["DEVICE"] == "broken":
        raise SystemExit(f"cannot log in with {os.environ['LICENCE']}")
    name, info = "alpha-1.0-py3-none-any.whl", "alpha-1.0.dist-info"
    with zipfile.ZipFile(f"{wheel_directory}/{name}", "w") as wheel:
        wheel.writestr("alpha.py", f"value = {os.environ.get('CMAKE_ARGS')!r}")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\\nName: alpha\\nVersion: 1.0\\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(f"{info}/RECORD", "")
    return name
"""


@pytest.fixture
def compiled(wheels, tmp_path):
    """Provisions a target whose package is published only as source."""
    project(source := tmp_path / "source", "unused")
    (source / "backend.py").write_text(COMPILER)
    with tarfile.open(wheels / "alpha-1.0.tar.gz", "w:gz") as archive:
        archive.add(source, "alpha-1.0")

    def compiled(**env):
        env = {"DEVICE": "any"} | env
        target = PlannedTarget("t", "transformers", packages=("alpha==1.0",), env=env, secrets=("LICENCE",))
        return provision(target, (), {"model": None} if env["DEVICE"] == "broken" else {})

    return compiled


def test_a_source_is_built_with_the_targets_env_and_again_for_another(compiled, monkeypatch):
    for flags in ("-DGGML_CUDA=off", "-DGGML_CUDA=on"):
        assert output(compiled(CMAKE_ARGS=flags), "import alpha; print(alpha.value)") == flags
    assert not compiled(CMAKE_ARGS="-DGGML_CUDA=off", HF_TOKEN="rotated").built
    monkeypatch.setattr("farm_workers.hardware.cpu_info", lambda: {"model name": "Other 1", "flags": "sse2"})
    assert compiled(CMAKE_ARGS="-DGGML_CUDA=off").built
    monkeypatch.setenv("CMAKE_ARGS", "the node's")
    assert output(compiled(), "import alpha; print(alpha.value)") == "the node's"


def test_a_failed_build_shows_none_of_the_targets_secrets(compiled):
    assert "cannot log in with ***" in compiled(DEVICE="broken", LICENCE="open-sesame").files["model"].cause


def test_wheels_are_installed_once_whatever_the_env(wheels):
    assert build([NUMPY], {"CMAKE_ARGS": "one"}).built
    assert not build([NUMPY], {"CMAKE_ARGS": "another"}, ["NVIDIA L4"]).built


def test_credentials_stay_out_of_messages(wheels, served):
    with pytest.raises(FarmError, match="404") as caught:
        resolve([f"alpha @ http://s3cret:s3cret@{served[1]}/alpha-1.0-py3-none-any.whl?token=s3cret"])
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    "package",
    [
        "",
        "--pre",
        "-e .",
        "-r x.txt",
        "alpha\n--pre",
        "alpha --pre",
        "alpha @ file:///a --pre",
        "alpha=1",
        "a\\",
    ],
)
def test_an_option_is_not_a_package(package, wheels):
    for function in (resolve, build):
        with pytest.raises(BadInput, match="is not a package"):
            function([package])


def test_pips_indexes_are_all_searched(tmp_path, no_settings, monkeypatch):
    for index, name, version in [
        ("main", *NUMPY.split("==")),
        ("main", "alpha", "1"),
        ("extra", "alpha", "2"),
    ]:
        file = wheel(tmp_path / index / name, name, version)
        file.with_name("index.html").write_text(f'<a href="{file.name}">{file.name}</a>')
    main, extra = (tmp_path / "main").as_uri(), (tmp_path / "extra").as_uri()
    (tmp_path / "pip.conf").write_text(
        f"[global]\nquiet = 1\nindex-url = {main}\nfind-links = {tmp_path}\n"
        f"[install]\nextra_index_url =\n  {extra}"
    )
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    assert resolve(["alpha==1"]) == ("alpha==1", NUMPY)
    assert resolve(["alpha"]) == ("alpha==2", NUMPY)


def test_a_broken_pip_file_is_not_quoted(tmp_path, no_settings, monkeypatch):
    (tmp_path / "pip.conf").write_text("index-url = file://user:s3cret@/simple")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    with pytest.raises(FarmError, match="pip config list") as caught:
        uv_settings()
    assert "s3cret" not in str(caught.value)


def test_uvs_own_settings_win(tmp_path, no_settings, monkeypatch):
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "file:///extra")
    monkeypatch.setenv("PIP_FIND_LINKS", "/a /b")
    monkeypatch.setenv("PIP_CERT", "/pip.pem")
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    passed = {"UV_INDEX": "file:///extra", "UV_FIND_LINKS": "/a,/b", "SSL_CERT_FILE": "/pip.pem"}
    assert passed.items() <= uv_settings()[0].items()
    monkeypatch.setenv("UV_INDEX_URL", "file:///own")
    monkeypatch.setenv("SSL_CERT_FILE", "/own.pem")
    (tmp_path / "uv.toml").write_text('[pip]\nfind-links = ["/own"]')
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    assert list(uv_settings()[0]) == ["UV_CACHE_DIR"]


def test_satisfied_here():
    assert satisfied_here([NUMPY], {"OMP_NUM_THREADS": "1"}) and satisfied_here([], {"CMAKE_ARGS": "-DX=1"})
    assert not satisfied_here([NUMPY], {"CMAKE_ARGS": "-DX=1"})
    assert satisfied_here([NUMPY, f"Torch=={TORCH.partition('+')[0]}"])
    for other in ("numpy", "numpy>=1", "numpy==2.*", "numpy==0.1", "alpha-absent==1", "./numpy"):
        assert not satisfied_here([NUMPY, other])


@pytest.mark.slow
def test_an_old_transformers_runs_on_the_nodes_torch():
    lock = resolve(["transformers==4.52.3"])
    assert not any(line.startswith(("torch", "nvidia")) for line in lock)
    code = """
import torch, transformers
from transformers import OPTForCausalLM
print(transformers.__version__, torch.__version__.partition("+")[0])
"""
    assert output(build(lock), code) == f"4.52.3 {TORCH.partition('+')[0]}"
