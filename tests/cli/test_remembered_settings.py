"""What a collection remembers: nothing is sent or spent against the user's last choice."""

import json
import random

import pytest

from graphrag_assets import BudgetReached, GraphRAGError, Index, UsageError, build
from graphrag_assets.indexing.startup import settings_of
from tests.fake_openai import StandIn, error
from tests.indexing.batches.builds import billed
from tests.project import KEY, MODEL_FLAGS
from tests.stories import MILL, villages

PAY = {"hr/pay.txt": "The wage of Ulric Fennimore was raised by Hugo Prell."}
DAM = {"dam.txt": "In 1921, Edda Ferrow sold a dam to Piet Ostrel for the Lake Board."}
QUESTION = "Who is Tessa Marlow?"


@pytest.fixture
def config(project, monkeypatch):
    monkeypatch.setenv("GRAPHRAG_CONFIG", str(path := project.folder / "graphrag.toml"))
    path.touch()
    return path


@pytest.fixture
def other():
    """A second endpoint."""
    with StandIn().running() as stand_in:
        yield stand_in


def has_seen(server, words):
    return any(words in call.prompt for call in server.calls)


def documents(project):
    return set(project.column("SELECT id FROM documents"))


def test_a_rollback_does_not_bring_an_excluded_folder_back(project, server):
    project.write(MILL | PAY).ask_model()
    project.ask_model(exclude="hr")
    assert project.cli("rollback").returncode == 0
    project.write({"hr/bonus.txt": "A bonus went to Odile Sarn from Hugo Prell."})
    assert project.cli("index", dagster=False).returncode == 0
    assert documents(project) == set(MILL) and not has_seen(server, "Odile")


def test_a_rollback_does_not_bring_the_model_back(project, server):
    project.write(MILL).ask_model(embedding_model="")
    project.ask_model(model="", embedding_model="")
    assert project.cli("rollback").returncode == 0
    server.calls.clear()
    assert Index.open(project.store.root).ask(QUESTION).extractive
    assert project.write(DAM).index(dagster=False).settings.model is None
    assert server.calls == []


def test_a_shell_with_another_endpoint_is_refused(project, server, other, monkeypatch):
    project.write(MILL).ask_model()
    monkeypatch.setenv("OPENAI_BASE_URL", other.url)
    for command in (["index"], ["query", QUESTION], ["query", QUESTION, "--no-model"]):
        refused = project.write(DAM).cli(*command)
        assert (refused.returncode, other.calls) == (2, []), command
        assert all(words in refused.stderr for words in (server.url, other.url, "base_url")), command


def test_base_url_confirms_a_move_and_is_remembered(project, server, other, monkeypatch):
    project.write(MILL).ask_model()
    server.calls.clear()
    assert Index.open(project.store.root, base_url=other.url).ask(QUESTION).text
    project.write(DAM).index(dagster=False, base_url=other.url)
    assert not Index.open(project.store.root).ask(QUESTION).extractive
    assert server.calls == [] and len(other.asked("answer")) == 2 and has_seen(other, "Ferrow")
    assert {call.headers["Authorization"] for call in other.calls} == {f"Bearer {KEY}"}


def test_a_remembered_base_url_does_not_get_the_key_of_another_endpoint(project, server, other, monkeypatch):
    project.write(MILL).ask_model(base_url=server.url, embedding_model="")
    monkeypatch.setenv("OPENAI_BASE_URL", other.url)
    monkeypatch.setenv("OPENAI_API_KEY", "the-others-key")
    server.intercept = lambda call: error(401, "No key.")
    refused = project.cli("query", QUESTION)
    assert "so it was not sent" in refused.stderr
    assert other.calls == [] and not any("others-key" in str(call.headers) for call in server.calls)


def test_naming_another_model_is_a_new_choice_of_endpoint(project, server, other, monkeypatch):
    project.write(MILL).ask_model()
    monkeypatch.setenv("OPENAI_BASE_URL", other.url)
    with pytest.raises(UsageError, match="base_url"):
        project.ask_model()
    assert Index.open(project.store.root).ask(QUESTION, model="second").text
    assert project.ask_model(model="second").settings.model == "second"
    assert {call.body["model"] for call in other.calls} == {"second", "stand-in-embedder"}


def test_a_key_in_base_url_is_refused_and_not_repeated(project, server):
    refused = project.write(MILL).cli("index", project.source, "--set", f"base_url={server.url}?key=secret")
    assert refused.returncode == 2 and "secret" not in refused.stderr and not project.store.root.exists()


def test_a_value_from_the_file_goes_when_its_line_goes(project, config):
    config.write_text('[collections.default]\ninclude = ["m*.txt"]')
    project.write(MILL).index(dagster=False)
    config.write_text("[collections.default]")
    project.index(dagster=False)
    assert documents(project) == set(MILL)


def test_a_run_that_cannot_see_the_file_keeps_its_values(project, config, monkeypatch):
    config.write_text('exclude = ["hr"]')
    project.write(MILL | PAY).index(dagster=False)
    (unrelated := config.with_name("unrelated.toml")).write_text("[collections.notes]")
    monkeypatch.setenv("GRAPHRAG_CONFIG", str(unrelated))
    project.index(dagster=False)
    assert documents(project) == set(MILL)


def test_a_deleted_model_line_pays_nothing_and_drops_nothing_unasked(project, server, config):
    config.write_text('model = "stand-in"')
    paid = project.write(MILL).index(dagster=False)
    config.write_text("")
    server.calls.clear()
    refused = project.write(DAM).cli("index")
    assert refused.returncode == 2 and "--no-model" in refused.stderr
    assert project.store.snapshot("default").id == paid.id
    assert Index.open(project.store.root).ask(QUESTION).extractive
    assert project.cli("index", "--no-model", "--json", dagster=False).json["model"] is None
    assert server.calls == []


def test_a_budget_lasts_until_it_is_unset(project, server):
    project.write(MILL).ask_model(max_tokens=10**6)
    project.write(villages(5))
    with pytest.raises(BudgetReached):
        project.ask_model(max_tokens=10)
    again = project.cli("index", *MODEL_FLAGS)
    assert again.returncode == 4 and "remembers this budget" in again.stderr
    assert Index.open(project.store.root).ask(QUESTION).text
    lifted = project.cli("index", "--set", "max_tokens=", dagster=False)
    assert lifted.returncode == 0 and "last build had max_tokens = 10" in lifted.stderr


def test_a_first_build_that_stopped_carries_on_with_its_model_and_budget(project, server):
    source, store = project.write(villages(6)).source, project.store.root
    with pytest.raises(BudgetReached):
        build(source, store=store, max_tokens=6000, model="stand-in")
    server.stats.clear()
    with pytest.raises(BudgetReached):
        build(store=store)
    assert 0 < sum(billed(server)[1:]) <= 6000
    assert build(store=store, max_tokens="")["model"] == "stand-in"


def test_a_model_that_has_published_nothing_answers_no_question(project, server):
    project.write(MILL).index(dagster=False)
    with pytest.raises(BudgetReached):
        project.index(dagster=False, model="stand-in", max_tokens=1)
    assert Index.open(project.store.root).ask(QUESTION).extractive


def test_a_run_that_is_refused_on_another_source_changes_no_setting(project, server):
    project.write(MILL).ask_model()
    (empty := project.folder / "empty").mkdir()
    assert project.cli("index", empty, "--no-model", dagster=False).returncode != 0
    assert settings_of("default", project.store).model == "stand-in"


def test_the_file_undoes_neither_a_flags_exclusion_nor_its_lower_budget(project, server, config):
    config.write_text('exclude = ["*.tmp"]\nmax_tokens = 1_000_000')
    with pytest.raises(BudgetReached):
        project.write(MILL | PAY).ask_model(exclude="hr", max_tokens=10)
    refused = project.cli("index")
    assert refused.returncode == 2 and "--exclude" in refused.stderr
    config.write_text('exclude = ["*.tmp", "hr"]\nmax_tokens = 1_000_000')
    with pytest.raises(BudgetReached):
        project.index(dagster=False)
    config.write_text('exclude = ["*.tmp", "hr"]\nmax_tokens = 2_000_000')
    assert project.index(dagster=False).settings.max_tokens == 2_000_000 and not has_seen(server, "Ulric")


def test_a_new_model_is_refused_between_a_remembered_base_url_and_another_shell(
    project, server, other, monkeypatch
):
    with pytest.raises(BudgetReached):
        project.write(MILL).ask_model(base_url=server.url, max_tokens=1)
    monkeypatch.setenv("OPENAI_BASE_URL", other.url)
    with pytest.raises(UsageError, match="base_url"):
        project.ask_model(model="second", max_tokens="")
    assert server.calls == other.calls == []


def test_a_trial_at_another_endpoint_does_not_move_the_published_model(project, server, other, monkeypatch):
    project.write(MILL).ask_model(embedding_model="")
    with pytest.raises(BudgetReached):
        project.index(dagster=False, model="second", base_url=other.url, max_tokens=1)
    assert Index.open(project.store.root).ask(QUESTION).text and server.asked("answer")
    monkeypatch.setenv("OPENAI_BASE_URL", other.url)
    with pytest.raises(UsageError, match="base_url"):
        project.index(dagster=False, model="stand-in", base_url="")
    assert other.calls == []


def test_a_refusal_names_the_remembered_pattern_that_matches_nothing(project):
    with pytest.raises(GraphRAGError):
        project.write(MILL).index(dagster=False, include="*.pdf")
    with pytest.raises(GraphRAGError, match=r"include is \*.pdf, from the collection's last build"):
        project.index(dagster=False)


def test_a_damaged_record_stops_runs_until_it_is_removed(project):
    project.write(MILL | PAY).index(dagster=False, exclude="hr")
    (record := project.store.collection("default").folder / "settings.json").write_text("{")
    refused = project.cli("index")
    assert refused.returncode == 1 and "settings.json" in refused.stderr
    assert "settings.json" in project.cli("status").stderr
    record.unlink()
    assert project.index(dagster=False).read("documents").height == len(MILL)


class User:
    """Takes random steps, and knows by the manual's rules what each run is allowed."""

    def __init__(self, project, config, servers, monkeypatch, seed):
        self.project, self.config, self.servers, self.monkeypatch = project, config, servers, monkeypatch
        self.chance = random.Random(seed)
        self.file, self.flags, self.endpoint = {}, {}, None
        self.shell = servers[0]
        self.written = 0
        self.steps = []

    def step(self):
        kinds = [self.index, self.edit_file, self.change_shell, self.roll_back, self.prune, self.ask]
        self.chance.choices(kinds, [6, 3, 1, 2, 1, 1])[0]()

    def setting(self):
        values = {
            "exclude": ["hr", "hr", ""],
            "max_tokens": [1500, 4000, 50_000],
            "base_url": [server.url for server in self.servers],
            "model": ["stand-in", "stand-in", ""],
        }
        name = self.chance.choice(list(values))
        return name, self.chance.choice(values[name])

    def edit_file(self):
        name, value = self.setting()
        if self.file and self.chance.random() < 0.4:
            del self.file[self.chance.choice(list(self.file))]
        else:
            self.file[name] = value
        self.steps.append(("file", dict(self.file)))
        self.config.write_text("\n".join(f"{name} = {json.dumps(v)}" for name, v in self.file.items()))

    def change_shell(self):
        self.shell = self.chance.choice(self.servers)
        self.steps.append(("shell", self.shell.url))
        self.monkeypatch.setenv("OPENAI_BASE_URL", self.shell.url)

    def roll_back(self):
        self.steps.append("rollback")
        self.project.cli("rollback")

    def prune(self):
        self.steps.append("prune")
        self.project.cli("prune", "--yes")

    def ask(self):
        self.steps.append("ask")
        self.project.cli("query", QUESTION)
        self.check(self.flags | self.file | {"exclude": "", "max_tokens": ""})

    def index(self, **flags):
        flags = flags or dict(self.setting() for _ in range(self.chance.choice([0, 0, 1, 2])))
        self.steps.append(("index", flags))
        self.written += 1
        news = f"In {1900 + self.written}, Tessa Marlow met"
        self.project.write(
            {"hr/pay.txt": f"{news} Ulric {self.written}th.", "news.txt": f"{news} Hugo Prell."}
        )
        in_force = self.flags | self.file | flags
        try:
            self.project.index(dagster=False, **flags)
        except BudgetReached:
            pass
        except UsageError as refusal:
            assert any(fix in str(refusal) for fix in ("base_url", "--no-model", "--exclude"))
            assert not any(server.calls for server in self.servers), self.steps
            return
        self.flags = {name: v for name, v in self.flags.items() if name not in self.file} | flags
        if in_force.get("model"):
            self.endpoint = in_force.get("base_url") or self.endpoint or self.shell.url
        self.check(in_force)

    def check(self, in_force):
        for server in self.servers:
            if server.calls:
                assert in_force.get("model"), self.steps
                assert server.url == (in_force.get("base_url") or self.endpoint), self.steps
            if in_force.get("exclude"):
                assert not has_seen(server, "Ulric"), self.steps
            if in_force.get("max_tokens"):
                assert sum(billed(server)[1:]) <= in_force["max_tokens"], self.steps
            server.calls.clear()
            server.stats.clear()


@pytest.mark.parametrize("seed", range(3))
def test_no_sequence_of_commands_sends_or_spends_against_the_users_choices(
    project, server, other, config, monkeypatch, seed
):
    user = User(project.write(MILL), config, [server, other], monkeypatch, seed)
    user.index(model="stand-in", gleanings=0)
    for _ in range(14):
        user.step()
