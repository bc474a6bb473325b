"""Hub models: the real hub for the main case, and a stand-in on loopback for its faults."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from farm.errors import BadInput, Exit, FarmError
from farm.models import fetch, fetch_gguf
from farm.models.folder import inspect
from tests.support.adapters import write_adapter
from tests.support.fixtures import SMOLLM
from tests.support.gguf_models import gguf_of

IDS = [{"ids": [3]}]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server.hub, self.path.partition("?")[0]
        hub.requests.append(path)
        status, headers, body = 200, {"X-Repo-Commit": hub.commit}, b""
        if hub.down:
            status = 503
        elif "/org/m" not in path:
            status, headers = 404, {"X-Error-Code": "RepoNotFound"}
        elif path.endswith("/revision/gone"):
            status, headers = 404, {"X-Error-Code": "RevisionNotFound"}
        elif "/tree/" in path:
            body = json.dumps([self.entry(name, data) for name, data in hub.files.items()]).encode()
        elif path.startswith("/api/"):
            body = json.dumps({"id": "org/m", "sha": hub.commit}).encode()
        elif hub.gated:
            status, headers = 403, {"X-Error-Code": "GatedRepo"}
        else:
            body = hub.files[path.rpartition("/")[2]]
            headers["ETag"] = hashlib.sha256(body).hexdigest()
            if span := self.headers["Range"]:
                first, last = map(int, span.removeprefix("bytes=").split("-"))
                status, body = 206, body[first : last + 1]
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def entry(self, name, data):
        digest = "*" * 64 if self.server.hub.gated else hashlib.sha256(data).hexdigest()
        large = (
            {} if name.endswith(".json") else {"lfs": {"oid": digest, "size": len(data), "pointerSize": 1}}
        )
        return {"type": "file", "path": name, "size": len(data), "oid": "0" * 40} | large

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(make_model, tmp_path, monkeypatch):
    files = {file.name: file.read_bytes() for file in make_model().iterdir()} | {"q4.gguf": b"GGUF4"}
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.hub = SimpleNamespace(files=files, commit="a" * 40, requests=[], down=False, gated=False)
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("FARM_CACHE", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.hub
        server.shutdown()


def test_a_real_model_hashes_like_its_folder(plan, smollm_folder):
    model = plan(SMOLLM, prompts=IDS).models[0]
    local = inspect(smollm_folder)
    assert (model.source.weights_hash, model.parameters) == (local.weights_hash, local.parameters)
    assert fetch(model.source) == smollm_folder.with_name(model.source.revision)


def test_only_a_node_downloads_weights(plan, hub):
    model = plan({"source": "org/m", "gguf": "org/m/q4.gguf"}, prompts=IDS).models[0]
    assert [file.name for file in fetch(model.source, weights=False).iterdir()] == ["config.json"]
    assert not [path for path in hub.requests if path.endswith((".safetensors", ".gguf"))]
    assert (fetch(model.source) / "model.safetensors").read_bytes() == hub.files["model.safetensors"]
    assert fetch_gguf(model.gguf).read_bytes() == b"GGUF4"


def test_a_vocabulary_that_is_left_to_its_default_is_read_from_the_header_of_the_weights(plan, hub):
    text = json.loads(hub.files["config.json"])
    size = text.pop("vocab_size")
    hub.files["config.json"] = json.dumps({"model_type": "wrapper", "text_config": text}).encode()
    model = plan("org/m", prompts=IDS).models[0]
    assert model.vocab_size == size
    assert not (fetch(model.source, weights=False) / "model.safetensors").exists()
    hub.down = True
    assert plan("org/m", prompts=IDS).models[0] == model


def test_a_known_model_costs_one_request_and_a_moved_branch_is_noticed(plan, hub):
    first = plan("org/m", prompts=IDS).models[0].source
    hub.requests.clear()
    assert plan("org/m", prompts=IDS).models[0].source == first
    assert len(hub.requests) == 1
    hub.commit, hub.files["model.safetensors"] = "b" * 40, b"other"
    assert plan("org/m", prompts=IDS).models[0].source.weights_hash != first.weights_hash
    hub.requests.clear()
    assert plan(f"org/m@{first.revision}", prompts=IDS).models[0].source == first
    assert not hub.requests


def test_the_cache_stands_in_for_a_hub_that_is_down(plan, hub, tmp_path, monkeypatch, caplog):
    hub.down = True
    with pytest.raises(FarmError, match="HTTP 503") as raised:
        plan("org/m", prompts=IDS)
    assert raised.value.status == Exit.NO_ANSWER
    hub.down = False
    source = plan("org/m", prompts=IDS).models[0].source
    fetch(source)
    hub.down = True
    assert plan("org/m", prompts=IDS).models[0].source == source
    assert "cached commit" in caplog.text

    # As if another program had downloaded the model.
    monkeypatch.setenv("FARM_CACHE", str(tmp_path / "fresh"))
    references = tmp_path / "hub" / "models--org--m" / "refs"
    references.mkdir(exist_ok=True)
    (references / "main").write_text(hub.commit)
    assert plan("org/m", prompts=IDS).models[0].source == source
    assert inspect(fetch(source)).weights_hash == source.weights_hash


def test_models_that_cannot_be_had(plan, hub):
    for entry, words in [
        ("org/typo", "unknown model 'org/typo'"),
        ("org/m@gone", "no revision 'gone'"),
        ({"source": "canary:llama", "gguf": "org/m/q5.gguf"}, "Its GGUF files are: q4.gguf"),
    ]:
        with pytest.raises(BadInput, match=words):
            plan(entry, prompts=IDS)


def test_a_gated_model_is_refused_until_access_is_granted(plan, hub, make_model):
    hub.gated = True
    with pytest.raises(BadInput, match=r"gated.*HF_TOKEN"):
        plan("org/m", prompts=IDS)
    hub.gated = False
    assert plan("org/m", prompts=IDS).models[0].source.weights_hash == inspect(make_model()).weights_hash


@pytest.mark.slow
def test_a_dry_run_names_the_downloads_and_makes_none(farm, plan, hub, make_model, tmp_path):
    write_adapter(tmp_path / "lora", tmp_path / "model")
    hub.files |= {file.name: file.read_bytes() for file in (tmp_path / "lora").iterdir()}
    hub.files["q4.gguf"] = gguf_of(tmp_path / "model").read_bytes()
    targets = ["transformers", {"engine": "llama.cpp", "models": ["org/m/q4.gguf"]}]
    job = farm.write({"models": ["org/m", "org/m/q4.gguf"], "prompts": IDS, "targets": targets})

    def downloads():
        return sorted(file["bytes"] for file in farm.json("submit", job, "--dry-run")["downloads"])

    weights = [name for name in hub.files if name.endswith((".safetensors", ".gguf"))]
    assert downloads() == sorted(len(hub.files[name]) for name in weights)
    assert not [name for name in weights if list((tmp_path / "hub").rglob(name))]
    fetch(plan("org/m", prompts=IDS).models[0].source)
    assert downloads() == [len(hub.files["q4.gguf"])]
