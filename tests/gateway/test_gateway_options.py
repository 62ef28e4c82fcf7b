"""The files and options that the gateway refuses to start with."""

import hashlib

import pytest

from indextts_gateway.accounts.keys import Keys

HASH = hashlib.sha256(b"made-up").hexdigest()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot be read: No such file"),
        ("radio: yes", "are not TOML"),
        ('radio = "made-up"', "radio: Input should be"),
        ('[radio]\nsha256 = "made-up"', "radio.sha256: String should match"),
        (f'[radio]\nsha256 = "{HASH}"\nrole = "root"', "'speak', 'voices' or 'admin'"),
        (f'[radio]\nsha256 = "{HASH}"\nmax_concurent = 2', "radio.max_concurent: Extra inputs"),
        (f'["a b"]\nsha256 = "{HASH}"', "the name 'a b' must be"),
        (f'[a]\nsha256 = "{HASH}"\n[b]\nsha256 = "{HASH.upper()}"', "a and b have the same key"),
        (f'[a]\nsha256 = "{hashlib.sha256().hexdigest()}"', "the hash of an empty key"),
    ],
)
def test_a_mistake_in_the_keys_is_named_without_quoting_a_key(command, tmp_path, content, cause):
    if content:
        (tmp_path / "keys.toml").write_text(content)
    result = command("gateway", "--keys=keys.toml")
    assert result.returncode == 1 and cause in result.stderr and "made-up" not in result.stderr


def test_a_name_may_have_two_keys_and_an_empty_file_lets_nobody_in(tmp_path):
    other = hashlib.sha256(b"made-up too").hexdigest()
    (path := tmp_path / "keys.toml").write_bytes(f'\ufeff[a]\r\nsha256 = ["{HASH}", "{other}"]\r\n'.encode())
    assert [Keys([], path).find(each).name for each in (HASH, other)] == ["a", "a"]
    path.write_text("")
    assert Keys([], path).find(hashlib.sha256().hexdigest()) is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model=127.0.0.1:8001"], "must be NAME=URL"),
        (["--model=a=127.0.0.1:8001", "--url=127.0.0.1:8001"], "takes the place of --url"),
        (["--model=a=http://127.0.0.1:8000"], "needs Triton's gRPC address"),
        (["--label=loud"], "label must be"),
    ],
)
def test_a_mistake_in_the_options_is_named(command, options, cause):
    result = command("gateway", *options)
    assert result.returncode == 1 and cause in result.stderr
