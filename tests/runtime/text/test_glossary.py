"""A glossary replaces its terms before the text is normalised."""

import shutil
from types import SimpleNamespace

import pytest

from indextts_export.graphs.limits import GRAPH_LIMITS
from indextts_runtime.errors import InvalidInput, SetupError
from indextts_runtime.manifest.specs import TextSpec
from indextts_runtime.models.text_frontend import TextFrontendModel
from indextts_runtime.settings import Settings
from indextts_runtime.tensors import read_strings, strings
from indextts_runtime.text.frontend import TextPreparer
from indextts_runtime.text.normalize.glossary import EXPORTED_GLOSSARY, read_glossary
from tests.support.text import STAND_INS, said, tokenizer

GLOSSARY = """\
SQL: sequel
SQL Server: the database
C++: {en: see plus plus, zh: C 加加}
M.2: {en: M dot 2}
.json: dot jason
ASP.NET: A S P net
重庆: <重|CHONG2>庆
no: nope
007: Bond
path: a\\1b
"""


@pytest.fixture
def write(tmp_path):
    def run(content):
        (tmp_path / "terms.yaml").write_bytes(content)
        return tmp_path / "terms.yaml"

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_any_editor_is_read(write, encoding):
    glossary = read_glossary(write(GLOSSARY.replace("\n", "\r\n").encode(encoding)))
    assert glossary["C++"] == {"en": "see plus plus", "zh": "C 加加"}
    assert (glossary["no"], glossary["007"]) == ({"*": "nope"}, {"*": "Bond"})


@pytest.mark.parametrize(("value", "spoken"), [("TRUE", "us"), ("Yes", "us"), ("FALSE", "America")])
def test_true_and_false_may_be_in_any_letter_case(write, value, spoken):
    glossary = read_glossary(write(f"US:\n  reading: America\n  case_sensitive: {value}\n".encode()))
    assert said("US and us", glossary=glossary) == f"America and {spoken}"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a: [b", "is not YAML"),
        ("重庆: 山城".encode("gbk"), "is not YAML in UTF-8"),
        (b"- a", "must map each term"),
        (b"a:", "must give 'a' a reading"),
        (b"a: [b]", "must give 'a' a reading"),
        (b'a: "\\ud800"', "invalid Unicode character"),
        (b'" ": b', "not text"),
        (b"glossary:\n  SQL: server", "'SQL' under 'glossary', which is not a language"),
        (b"SQL: {english: sequel}", "'english' under 'SQL', which is not a language"),
        (b"SQL: {en-US: sequel, en-GB: S Q L}", "'en-GB' under 'SQL'"),
        (b"US: {reading: U S, case_sensitive: maybe}", "true or false"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(write, content, cause):
    with pytest.raises(SetupError, match=rf"terms\.yaml.*{cause}"):
        read_glossary(write(content))


def test_a_missing_file_is_an_error_and_an_empty_one_is_not(write, tmp_path):
    assert read_glossary(write(b"# Nothing yet\n")) == {}
    with pytest.raises(SetupError, match=r"absent\.yaml: No such file"):
        read_glossary(tmp_path / "absent.yaml")


@pytest.mark.parametrize(
    ("typed", "spoken"),
    [
        ("sql, MySQL and SQL  server", "sequel, MySQL and the database"),
        ("C++ on M.2 in a.json", "see plus plus on M dot two in a dot jason"),
        ("在重庆用C++和SQL，M.2", "在 CHONG2 庆用C 加加和sequel,M.二"),
        ("ASP.NET at example.com/sql", "A S P net at example dot com slash sql"),
        ("<SQL|EH1 S> has no path", "EH1 S has nope a one b"),
    ],
)
def test_terms_are_replaced(write, typed, spoken):
    assert said(typed, glossary=read_glossary(write(GLOSSARY.encode()))) == spoken


@pytest.mark.parametrize(
    ("glossary", "typed", "spoken"),
    [
        ("US: {reading: the States, case_sensitive: true}", "Tell us of US", "Tell us of the States"),
        ("O'Neil: friend", "O’Neil and O'Neil", "friend and friend"),
        ("O’Neil: friend", "O’Neil and O'Neil", "friend and friend"),
        ("Nguyen: {en-US: Win}", "Nguyen left", "Win left"),
    ],
)
def test_case_apostrophes_and_regions(write, glossary, typed, spoken):
    assert said(typed, glossary=read_glossary(write(glossary.encode()))) == spoken


def test_a_requests_glossary_wins_and_is_forgotten_afterwards():
    preparer = TextPreparer(tokenizer("2.5"), 600, {"SQL": {"*": "sequel"}, "GUI": {"*": "gooey"}})

    def spoken(glossary):
        return preparer.prepare("SQL GUI", "en", 120, True, glossary).segments[0].spoken

    assert [spoken('{"sql": "squirrel"}'), spoken("")] == ["squirrel gooey", "sequel gooey"]
    with pytest.raises(InvalidInput, match="glossary must map each term"):
        spoken("- SQL")
    with pytest.raises(InvalidInput, match="at most 20 times as long"):
        spoken("SQL: " + "long " * 200)


def test_the_glossary_is_part_of_normalisation():
    assert said("SQL", glossary={"SQL": {"*": "sequel"}}, normalize=False) == "sql"


def test_the_model_prefers_the_servers_glossary_to_the_exported_one(write, tmp_path):
    (tmp_path / EXPORTED_GLOSSARY).parent.mkdir(parents=True)
    (tmp_path / EXPORTED_GLOSSARY).write_bytes(b"SQL: sequel\nGUI: gooey")
    shutil.copy(STAND_INS / "bpe.model", tmp_path)
    manifest = SimpleNamespace(
        text=TextSpec("sentencepiece", "bpe.model", 600),
        talker=SimpleNamespace(max_codes=1815),
        limits=GRAPH_LIMITS,
    )
    repository = SimpleNamespace(
        root=tmp_path,
        manifest=manifest,
        settings=Settings(glossary=str(write(b"sql: squirrel"))),
    )
    model = TextFrontendModel(SimpleNamespace(repository=repository))
    model.close()
    outputs = model._prepare({"text": strings('SQL<break time="1s"/>GUI')})
    assert read_strings(outputs, "spoken") == ["squirrel", "gooey"]
    assert outputs["pauses"].tolist() == [-1, 1000, -1]
