"""What counts as a secret, and what does not."""

import itertools
import json
import re
from dataclasses import replace

import pytest
from pydantic import TypeAdapter

from farm.errors import BadInput
from farm.job import job_from_dict
from farm.plan import PlannedTarget, Reference, Source, content_hash
from farm.store.pins import request_of
from farm.store.series import declared_settings
from farm.sweep.secrets import restored, without_secrets
from farm_workers.fingerprints import Masking, fingerprint
from farm_workers.harmless import is_harmless
from farm_workers.secrets import hide, scrub

SECRET_NAMES = """
    HF_TOKEN OPENAI_KEY GITHUB_PAT DB_PASS HF_TOKEN_2 HF_TOKEN2 AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID_SECRET
    MYSQL_PWD PGPASSWORD SSH_PASSPHRASE NPM_AUTH SESSION_COOKIE apiKey X-Api-Key sslpassword accesstoken
    API_TOKENS api_keys dbPass MY_CREDS SLACK_WEBHOOK_URL HF_TOKEN_PROD TOKEN_FOR_CI KEY SSHPASS
""".split()  # noqa: SIM905

COMMIT = "9fceb02d0ae598e95dc970b74767f19372d61af8"
ORDINARY = [
    ("MY_KERNEL", "1"),
    ("TOKENIZERS_PARALLELISM", "false"),
    ("max_tokens", 100000),
    ("pad_token_id", 128001),
    ("pad_token", "<|finetune_right_pad_id|>"),
    ("additional_special_tokens", ["<extra_id_0>"]),
    ("tokenizer", "org/tokenizer-v2"),
    ("token_healing", True),
    ("TOKEN_DISPATCHER", "alltoall"),
    ("VLLM_PER_TOKEN_GROUP_QUANT", "fp8_e4m3"),
    ("num_key_value_heads", 4),
    ("key_mapping", {"model.layers.0": "layers.0"}),
    ("key_cache_dtype", "fp8_e5m2"),
    ("cache_key", COMMIT),
    ("cache_config", {"axis_key": 0, "backend": "hqq"}),
    ("pass_config", {"fuse_norm_quant": True}),
    ("SECOND_PASS", "1"),
    ("FUSION_PASS", "attention"),
    ("BYPASS", "everything"),
    ("SSH_KEY", "/home/ci/.ssh/id_ed25519"),
    ("PWD", "/home/ci/nightly jobs"),
    ("KERNEL_COMMIT", COMMIT),
    ("SEED", "18446744073709551557"),
    ("BUILD", "Zm9vYmFyYmF6cXV4MTIzNDU2Nzg5MA=="),
    ("RUN", "123e4567-e89b-12d3-a456-426614174000"),
    ("KERNELS", f"/opt/hf_kernels/{COMMIT}/task-{COMMIT}.so"),
    ("attn_implementation", f"kernels-community/flash-attn@{COMMIT}"),
    ("SOURCE", f"git+https://host:8443/org/repo.git@{COMMIT}#egg=kernels"),
    ("MIRRORS", "http://a:80,http://b:80/x?revision=v2&max_tokens=4096"),
    ("PACKAGES", "google-auth==2.35.0 id-token==1.2.3"),
    ("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True"),
    ("FLAGS", "--max-tokens 4096 --kv-cache-dtype=fp8 key=fp8"),
    ("stop_strings", ["***"]),
]

LEGIBLE = [
    ("LOG_LEVEL", "debug"),
    ("MY_KERNEL", "fast"),
    ("type_k", 8),
    ("kv_cache_dtype", "fp8_e4m3"),
    ("quantization_config", {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}),
    ("cache_implementation", "quantized"),
    ("max_model_len", 40961),
    ("kv_cache_memory_bytes", 536870913),
    ("eps", 1.25e-7),
    ("stop", ["\n\n", "<|im_end|>", "***"]),
    ("VLLM_ATTENTION_BACKEND", "FLASHINFER"),
    ("ONEDNN_MAX_CPU_ISA", "AVX512_CORE_BF16"),
    ("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True"),
    ("CMAKE_ARGS", "-DGGML_CUDA=on -DGGML_NATIVE=OFF"),
    ("PYTHONPATH", "/w/my kernels:/opt/more"),
    ("HF_ENDPOINT", "https://hub.example:8443/api/v1"),
    ("KERNEL_COMMIT", COMMIT),
]
DOUBTFUL = [
    ("S3_ACCESS", "Zq7K9xWv2Lr8Tn5Bc3Yh6"),
    ("S3_ACCESS", "/q7K9/xWv2Lr8Tn5Bc3Yh6"),
    ("LICENCE", "orange"),
    ("PIN", 482913),
    ("STORAGE_BACKEND", "Zq7K9xWv2Lr8Tn5Bc3Yh6"),
    ("GATEWAY", "https://host/Zq7K9xWv2Lr8/v1"),
    ("BUILD", COMMIT),
]

#: Each text with `{}` where the secret stands.
TEXTS = [
    "https://user:{}@host/simple",
    "https://{}@host/simple",
    "https://{}:@host/simple",
    "git+https://user:{}@host/org/repo@v1.2",
    "http://a:80,http://user:{}@b:80",
    "https://host/x?token={}&page=2",
    "https://host/x?a=1&key={}",
    "https://host/x?X-Amz-Signature={}",
    "https://host/x?url=https://other/y?private_token={}",
    "postgresql://host/farm?sslmode=require&sslpassword={}",
    "host=db password={} dbname=farm",
    "host=db password='{}' dbname=farm",
    "token={},kernel=fast",
    "Server=db;Pwd={};Database=farm",
    '{{"api_key": "{}", "model": "m"}}',
    "serve --api-key {} --port 80",
    "serve --hf-token={} --port 80",
    "Authorization: Bearer {}",
    "X-Api-Key: {}",
    "https://hooks.slack.com/services/{}",
]
#: Put together here, so that scanners do not take this file for a leak.
TOKENS = [
    "hf_" + "aB3" * 11,
    "ghp_" + "aB3" * 12,
    "github_pat_" + "aB3_" * 12,
    "sk-proj-" + "aB3-" * 12,
    "AKIA" + "AB3D" * 4,
    "eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiIxIn0.c2ln",
    "-----BEGIN " + "PRIVATE KEY-----\nabc\n-----END PRIVATE KEY-----",
]


def target(**fields):
    return PlannedTarget("t", "transformers", **fields)


def stored(written):
    return TypeAdapter(PlannedTarget).validate_python(json.loads(json.dumps(written.hidden())))


@pytest.mark.parametrize("name", SECRET_NAMES)
def test_a_secret_is_known_by_its_name(name):
    settings = {name: "n0t-f0r-y0u"}
    assert hide({"nested": [settings]}) == {"nested": [{name: "***"}]}
    assert scrub("saw n0t-f0r-y0u", {"nested": settings}) == "saw ***"
    assert declared_settings(target(env=settings, options=settings)) == declared_settings(target())


@pytest.mark.parametrize("value", ["abc", 12345678, ["one", "two"], {"user": "me", "word": "open"}])
def test_a_secret_may_be_short_or_not_text(value):
    assert hide({"db_pass": value, "token": True}) == {"db_pass": "***", "token": True}
    written = target(options={"db_pass": value})
    assert restored(stored(written), written) == (written, [])


@pytest.mark.parametrize("text", TEXTS)
def test_a_secret_is_known_by_its_place_in_a_value(text):
    hidden = text.format("***")
    if text == "https://{}:@host/simple":
        hidden = "https://***:***@host/simple"
    assert scrub(text.format("n0t-f0r-y0u")) == hidden == scrub(hidden)
    first, second = (
        target(env={"WHERE": text.format(secret)}) for secret in ("n0t-f0r-y0u", "r0tated-v4lue")
    )
    assert declared_settings(first) == declared_settings(second) != declared_settings(target())
    assert "n0t-f0r" not in str(first.hidden())
    assert restored(stored(first), second) == (second, [])


@pytest.mark.parametrize(
    ("url", "hidden"),
    [
        ("https://me:p@ss@w0rd@host/x", "https://me:***@host/x"),
        ("https://me:pa/ss@host/x", "https://me:***@host/x"),
        ("https://me:12#3?4@host/x", "https://me:***@host/x"),
        ("https://me@corp.example:w0rd@host/x", "https://***@corp.example:***@host/x"),
        ("postgresql://me:p@ss/w0rd@host/farm", "postgresql://me:***@host/farm"),
        ("redis://:w0rd@host", "redis://:***@host"),
    ],
)
def test_a_password_may_hold_any_punctuation(url, hidden):
    assert scrub(url) == hidden


@pytest.mark.parametrize("token", TOKENS)
def test_a_token_is_known_by_its_form(token):
    assert hide({"ANYTHING": token, "line": f"got {token} back"}) == {
        "ANYTHING": "***",
        "line": "got *** back",
    }


@pytest.mark.parametrize(("name", "value"), ORDINARY)
def test_an_ordinary_setting_keeps_its_series_and_reaches_every_engine(name, value):
    written = target(options={name: value}, env={name: str(value)})
    assert declared_settings(written).keys() == {"device", f"options.{name}", f"env.{name}"}
    assert declared_settings(written) == declared_settings(stored(written))
    assert stored(stored(written)) == stored(written)
    assert restored(stored(written), written) == (written, [])


@pytest.mark.parametrize(("name", "value"), LEGIBLE)
def test_what_is_known_to_be_harmless_is_stored_as_it_is(name, value):
    written = target(options={name: value}, env={name: str(value)} if isinstance(value, str) else {})
    assert stored(written) == written
    assert without_secrets(written) == (written, [])


@pytest.mark.parametrize(("name", "value"), DOUBTFUL)
def test_any_other_value_is_stored_as_a_fingerprint_and_taken_back_only_if_it_fits(name, value, monkeypatch):
    written, other = (target(options={"nested": {name: each}}) for each in (value, f"{value}2"))
    assert stored(written).options == {"nested": {name: fingerprint(name, str(value))}}
    assert declared_settings(written) != declared_settings(other)
    assert written.scrub(f"saw {value}.") == "saw ***."
    assert restored(stored(written), other, written) == (written, [])
    lacking, keys = restored(stored(written), other)
    assert keys == [f"options.nested.{name}"] and keys[0] in lacking.lack()
    monkeypatch.setenv(name, str(value))
    assert str(restored(stored(written), None)[0].options["nested"][name]) == str(value)
    listed = replace(written, harmless=(name,))
    assert stored(listed) == listed


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("-ctk q8_0 --cache-type-v=f16 -c 131072 --lora-scaled {adapter}:2 -fa on", None),
        ("--kv-cache-dtype fp8_e5m2 --served-model-name org/Qwen3-8B --lora-modules mine={adapter}", None),
        ("""--hf-overrides '{"rope_type": "yarn", "rope_theta": 1234567}'""", None),
        ('--admin-api-key "TOKEN" -q awq', "--admin-api-key <hidden> -q awq"),
        ("--api-keys one two --licence=k9x2 k9x2", "--api-keys <hidden> <hidden> --licence=# #"),
        ("--licence -K9x2Zq7", "--licence #"),
        ("S3_ACCESS=k9x2 k9x2k9x2==", "S3_ACCESS=# #"),
        (
            """--extra '{"who": "k9x2", "cache_dtype": "fp8"}'""",
            """--extra '{"who": "#", "cache_dtype": "fp8"}'""",
        ),
        ("-c 'run --port {port} --who k9x2 -ctk q4_0'", "-c 'run --port {port} --who # -ctk q4_0'"),
    ],
)
def test_a_commands_flags_and_harmless_words_stay_legible(words, shown):
    start = "env OMP_NUM_THREADS=1 /opt/bin/vllm serve {model} --host 127.0.0.1 --port {port} "
    written = target(serve=start + words)
    assert re.sub("<hidden:[a-p]{8}>", "#", stored(written).serve) == start + (shown or words)
    assert declared_settings(written)["serve"] == stored(stored(written)).serve == stored(written).serve
    assert restored(stored(written), written) == (written, [])
    assert restored(stored(written), None)[1] == (["serve"] if shown else [])


def test_what_a_cut_leaves_of_a_secret_is_hidden_and_a_plain_word_is_not_cut_out_of_another():
    written = target(env={"S3_ACCESS": "Zq7K9xWv2Lr8Tn5Bc3Yh6", "FLAVOUR": "orange"})
    assert written.scrub("oranges, orange and Zq7K9xWv2Lr8Tn...") == "oranges, *** and ***..."


def test_a_listed_secret_is_hidden_wherever_its_value_stands():
    def written(secret):
        options = {"hub": {"login": "me"}, "banner": f"for {secret}", "seed": 1}
        return target(
            env={"LICENCE": secret, "MY_KERNEL": "1"}, options=options, secrets=("LICENCE", "login")
        )

    first, second = written("orange-walrus-tuba"), written("purple-otter-harp")
    assert first.hidden() == second.hidden()
    assert declared_settings(first) == {
        "device": "cpu",
        "env.MY_KERNEL": "1",
        "options.banner": fingerprint("banner", "for ***"),
        "options.hub": {"login": "***"},
        "options.seed": 1,
    }
    assert restored(stored(first), second) == (second, [])
    sent, left_out = without_secrets(first)
    assert left_out == ["options.hub.login", "env.LICENCE", "options.banner"]
    assert (sent.env, sent.options) == ({"MY_KERNEL": "1"}, first.hidden()["options"] | {"hub": {}})
    assert scrub("a b/c and a%20b%2Fc", {"ON_THE_NODE": "a b/c "}, listed=["ON_THE_NODE"]).startswith(
        "***and"
    )


@pytest.mark.parametrize(
    ("secrets", "problem"),
    [
        (["LICENSE"], "Did you mean 'LICENCE'"),
        (["orange-walrus"], "List its name instead"),
        (["LICENCE=orange-walrus"], "Its value goes in `env`"),
        ({"LICENCE": "orange-walrus"}, "Its value goes in `env`"),
    ],
)
def test_a_mistake_in_the_list_is_refused_without_showing_the_secret(tmp_path, secrets, problem):
    keys = {"engine": "transformers", "env": {"LICENCE": "orange-walrus"}, "secrets": secrets}
    with pytest.raises(BadInput, match=problem) as refusal:
        job_from_dict({"models": ["canary:llama"], "targets": [keys]}, tmp_path, "job")
    assert "walrus" not in str(refusal.value)


def test_only_what_is_known_to_be_harmless_may_leave_the_team():
    shown = {
        "MY_KERNEL": "1",
        "attn_implementation": "sdpa",
        "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
        "n": [1e6],
    }
    withheld = {
        "LICENCE": "orange",
        "PIN": "482913",
        "device_map": "/srv/map",
        "list": [{"a": "b"}],
        "A": COMMIT,
    }
    assert [name for name, value in (shown | withheld).items() if is_harmless(name, value)] == list(shown)


def test_a_reference_is_found_by_the_hash_that_the_first_release_gave_it():
    asked = target(env={"HF_TOKEN": "abc", "MY_KERNEL": "1"}, options={"token": True})
    assert (
        request_of(Reference(Source("canary", "llama", "0" * 64), asked, chosen=True))
        == "d0794ca2d1c720d9db04d03ddcc695d39354490722853ec29d9400c51e0d6b3a"
    )


def test_the_rule_is_the_one_that_stored_hashes_were_made_with():
    """If this fails, archives need a migration. The docstring of `farm_workers.secrets` says what to do."""
    names = [*SECRET_NAMES, *(name for name, _ in ORDINARY)]
    values = [*TOKENS, *(value for _, value in ORDINARY), *(text.format("n0t-f0r-y0u") for text in TEXTS)]
    assert (
        content_hash([hide({n: v}) for n, v in itertools.product(names, values)])
        == "a4397d07cba3684b8cd5663e1fd25e351f77c576ee61b1fe2c90d579e14b9dbd"
    )
    settings = [*ORDINARY, *LEGIBLE, *DOUBTFUL]
    assert (
        content_hash([Masking().stored(*setting) for setting in settings])
        == "d83a81a5a222a00ed656edbefb4993ac5a847be3f89ed298b0d8f90ee8aab7bd"
    )
