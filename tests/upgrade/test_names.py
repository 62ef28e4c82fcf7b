"""Every name that a release's user docs show still exists. These tests need no export and no server."""

import importlib.util
import json
import re
from functools import cache
from pathlib import Path

import pytest

from tests.upgrade.versions import PACKAGES, RELEASES, TODAY, MissingRelease, unpack_release

# Each kind of name, with one that the first release has. It shows that the listing finds that kind.
EXAMPLES = {
    "client": "Client.register_voice() takes audio at position 2",
    "commands": "indextts-triton export --preset int8",
    "routes": "WebSocket /v1/audio/speech/stream",
    "tensors": "tts takes emo_vector TYPE_FP32 [8]",
    "environment variables": "INDEXTTS_KV_CACHE_MB",
    "make targets": "gpu-check",
    "make variables": "EMOTION_TEXT",
}
# These were removed on purpose, so the changelog must name them.
REMOVED = {"bench-decoder", "bench-int8", "bench-shortcuts"}
INTERNAL_PAGES = {"architecture.md", "design.md"}
# Triton's own module exists only inside its backend, and no model.py calls it while it is imported.
IMPORT_MODELS = """
import runpy, sys, unittest.mock
sys.modules["triton_python_backend_utils"] = unittest.mock.MagicMock()
for path in sys.argv[1:]:
    print(runpy.run_path(path)["TritonPythonModel"].execute.__name__)
"""


@cache
def listing(version):
    return json.loads(version.python(Path(__file__).with_name("list_names.py")))


@cache
def user_docs(version):
    pages = [version.root / "README.md", *version.root.glob("docs/*.md")]
    return "".join(page.read_text(encoding="utf-8") for page in pages if page.name not in INTERNAL_PAGES)


def is_shown(word, version):
    """Only code counts, as many names are plain words too."""
    code = re.findall(r"```.*?```|`[^`]+`", user_docs(version), re.DOTALL)
    return re.search(rf"(?<!\w){re.escape(word)}(?!\w)", " ".join(code))


@pytest.fixture(params=RELEASES)
def commit(request):
    return RELEASES[request.param]


@pytest.fixture(params=["optional", pytest.param("required", marks=pytest.mark.upgrade)])
def release(request, commit):
    """Runs each test in `make test` and in `make check-upgrade`. Only the second needs the git history."""
    try:
        return unpack_release(commit)
    except MissingRelease as error:
        message = str(error)
    if request.param == "optional":
        pytest.skip(message)
    pytest.fail(message, pytrace=False)


def test_each_version_imports_its_own_packages(release):
    for version in (release, TODAY):
        expected = {package: str(version.package_file(package)) for package in PACKAGES}
        assert listing(version)["files"] == expected


@pytest.mark.parametrize("kind", EXAMPLES)
def test_no_documented_name_is_lost(release, kind):
    def are_shown(names):
        return {name for name in names if all(is_shown(word, release) for word in released[name])}

    released, today = listing(release)["names"][kind], listing(TODAY)["names"][kind]
    assert are_shown([EXAMPLES[kind]])
    assert sorted(are_shown(released.keys() - today.keys()) - REMOVED) == []


def test_the_changelog_names_what_was_removed():
    changelog = (TODAY.root / "CHANGELOG.md").read_text(encoding="utf-8")
    assert [name for name in REMOVED if name not in changelog] == []


def test_no_function_command_or_model_requires_a_new_argument(release):
    released, today = listing(release)["required"], listing(TODAY)["required"]
    assert released["tts"] == ["text"]
    for name, arguments in released.items():
        assert set(today.get(name, [])) <= set(arguments), name


def test_each_released_model_py_loads_with_todays_runtime(release):
    """Otherwise a user's own Triton would show an ImportError, and not the command that exports again."""
    paths = sorted(release.root.glob("model_repository/*/1/model.py"))
    assert paths
    assert TODAY.python("-c", IMPORT_MODELS, *paths).split() == ["execute"] * len(paths)


def test_each_documented_python_m_command_exists(release):
    modules = set(re.findall(r"python -m ([\w.]+)", user_docs(release)))
    assert "indextts_runtime.text.nemo" in modules
    assert [module for module in modules if not importlib.util.find_spec(module)] == []


def test_a_release_that_git_lacks_is_reported_with_the_remedy():
    with pytest.raises(MissingRelease, match="git fetch --unshallow"):
        unpack_release("0000000")
