"""The experiment file: what it means, and what is said when it is wrong."""

from pathlib import Path

import pytest

from mpieof import InputError
from mpieof.experiments.config import read_config
from mpieof.experiments.sweep import by_matrix, read_sweep

GIB = 2**30
CLEAN = 'name = "ocean"\ninputs = ["a.h5"]\nmethod = ["exact", "randomized"]\nk = [10, 20]\n'


@pytest.fixture
def home(tmp_path):
    directory = tmp_path / "océan [1] runs"
    directory.mkdir()
    (directory / "a.h5").touch()
    return directory


def sweep_of(home, text, platform="local", ranks=1):
    (home / "mpieof.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_sweep(home / "mpieof.toml", platform, ranks)


def test_every_method_meets_every_k(home):
    experiments = sweep_of(home, CLEAN + "power-iters = 3\nmax_missing = 0.5").experiments
    pairs = [(each.options.method, each.options.k) for each in experiments]
    assert pairs == [("exact", 10), ("exact", 20), ("randomized", 10), ("randomized", 20)]
    second = experiments[1]
    assert (second.options.power_iters, second.options.max_missing) == (3, 0.5)
    assert second.result == home / "data/ocean-exact-20.nc"
    assert second.event_log == home / "eventLogs/ocean-exact-20.jsonl"
    assert second.console_log == home / "ocean-exact-20.log"
    assert second.options.scratch == str(home / "data")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        "# Ocean runs\n\n" + CLEAN.replace("\n", "\n\n"),
        CLEAN.replace('"exact"', '"Exact", "EXACT"').replace("10,", '"10", 10,'),
        CLEAN.replace('["a.h5"]', '"a.h5"'),
    ],
)
def test_files_as_people_save_them(home, text):
    assert sweep_of(home, text) == sweep_of(home, CLEAN)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('methd = "exact"', ["methd", "method?"]),
        ("K = 3", ["key K", "k?"]),
        ('input = ["a.h5"]', ["input", "inputs?"]),
        ("[platfrom.cori]", ["platfrom", "platform?"]),
        ("[platform.cori]\nstandardise = true", ["[platform.cori]", "standardize?"]),
        ('[platform.ec2]\nmethod = ["exact", "randomised"]', ["[platform.ec2]", "randomized?"]),
        ("[platform.ec2]\nnodes = 0", ["[platform.ec2]", "nodes", "at least 1"]),
        ("[platform.ec2]\nnode_memory = 244", ["node_memory", "unit"]),
        ("[platform.corri]\nk = 3", ["corri", "cori?"]),
        ("[platform.cori]\n[platform.CORI]", ["two tables"]),
        ('platform = "cori"', ["--platform"]),
        ("nodes = 3", ["nodes", "[platform.NAME]"]),
        ("k = [10, 0]", ["-k 0"]),
        ("k = []", ["at least one"]),
        ("seed = [1, 2]", ["--seed", "[sweep]"]),
        ("sweep = 1", ["a table"]),
        ("sweep.seed = 1", ["[sweep]", "a list"]),
        ("sweep.sesaon = [1]", ["[sweep]", "season?"]),
        ("sweep.seed = [1, -1]", ["--seed -1"]),
        ("sweep.seed = [1, 1]", ["share a name"]),
        ("sweep.seed = {'a/b' = 1}", ["file names"]),
        ("seed = 1\nsweep.seed = [2]", ["under [sweep] too"]),
        (CLEAN + "lags = 2\nsweep.hilbert = [false, true]", ["hilbert=true", "go together"]),
        ("time-dim = 't'\ntime_dim = 't'", ["twice"]),
        ('name = "../up"', ["name", "no /"]),
        ('name = "{rank}"', ["{ranks}"]),
        ("inputs = [1]", ["inputs", "paths"]),
        ("k = 3", ["no inputs"]),
        ('inputs = ["b*.h5"]', ["b*.h5", "does not exist"]),
        ('inputs = ["."]', ["results"]),
        ('inputs = ["$MPIEOF_UNSET/a.h5"]', ["MPIEOF_UNSET", "not set"]),
        ("Ocean runs\n" + CLEAN, ["TOML", "line 1"]),
        (CLEAN.replace(" = ", ": "), ["TOML", "line 1"]),
        (CLEAN.encode("utf-16"), ["UTF-8"]),
        ('name = "océan"'.encode("cp1252"), ["UTF-8"]),
        pytest.param("k = " + "[" * 100_000, ["TOML"], id="deep"),
    ],
)
def test_mistakes_are_named(home, text, words):
    with pytest.raises(InputError) as raised:
        sweep_of(home, text)
    for word in ["mpieof.toml", *words]:
        assert word in str(raised.value)


def test_a_platform_overrides_and_names(home, monkeypatch):
    text = (
        CLEAN.replace("ocean", "{platform}-{ranks}") + '[platform.Cori]\ninputs = "$S/a.h5"\nk = 3'
    )
    monkeypatch.delenv("S", raising=False)
    assert sweep_of(home, text).experiments[0].name == "local-1-exact-10"
    monkeypatch.setenv("S", str(home))
    sweep = sweep_of(home, text, "CORI", 960)
    assert sweep.inputs == [home / "a.h5"]
    assert [each.name for each in sweep.experiments] == [
        "cori-960-exact-3",
        "cori-960-randomized-3",
    ]
    with pytest.raises(InputError, match=r"perlmuter.*perlmutter\?"):
        sweep_of(home, text, "perlmuter")


def test_platforms_are_changed_and_added(home):
    text = '[platform.cori]\nnodes = 100\n[platform.ec2]\nnode_memory = "1T"\n[platform.mine]\n'
    sweep_of(home, CLEAN + text + 'ranks-per-node = 8\nsafe_memory = "50G"')
    config = read_config(home / "mpieof.toml")
    cori, ec2, mine = map(config.platform, ("cori", "ec2", "mine"))
    assert (cori.nodes, cori.ranks_per_node, cori.usable_memory) == (100, 16, 105 * GIB)
    assert ec2.usable_memory == int(0.85 * 1024 * GIB)
    assert (mine.ranks_per_node, mine.usable_memory) == (8, 50 * GIB)


@pytest.mark.parametrize("pattern", ["data/*.nc", "~/data/*.nc", "${HOME}/**/y?.nc"])
def test_patterns_leave_out_results(home, pattern, monkeypatch):
    monkeypatch.setenv("HOME", str(home))
    (home / "data").mkdir()
    for name in ("y2.nc", "y1.nc", "ocean-exact-10.nc"):
        (home / "data" / name).touch()
    sweep = sweep_of(home, f'inputs = ["{pattern}", "a.h5"]')
    assert sweep.inputs == [home / "data/y1.nc", home / "data/y2.nc", home / "a.h5"]


def test_paths_in_options_are_relative_to_the_file(home):
    text = CLEAN + 'weights = "area.nc:cell"\nlatitudes = "lat.csv"'
    options = sweep_of(home, text).experiments[0].options
    assert (options.weights, options.latitudes) == (f"{home}/area.nc:cell", f"{home}/lat.csv")
    assert sweep_of(home, CLEAN + 'weights = "None"').experiments[0].options.weights == "none"


def test_the_shipped_example(home):
    (home / "ocean.h5").touch()
    example = Path(__file__).parents[2] / "launch/mpieof.toml"
    assert len(sweep_of(home, example.read_text()).experiments) == 4


def test_any_option_is_swept(home):
    text = """inputs = "a.h5"
    [sweep]
    select = { tropics = "lat=-30:30", atlantic = ["lat=20:80", "lon=-90:40"] }
    season = ["DJF", false]
    k = [2, 3]
    [platform.cori]
    season = "JJA"
    sweep.recipe = ["rmm"]
    """
    experiments = sweep_of(home, text).experiments
    assert [each.name for each in experiments[:3]] == [
        "mpieof-tropics-season=DJF-exact-2",
        "mpieof-tropics-season=DJF-exact-3",
        "mpieof-tropics-season=false-exact-2",
    ]
    last = experiments[-1].options
    assert (last.select, last.season, last.k) == (("lat=20:80", "lon=-90:40"), (), 3)
    assert [len(group) for group in by_matrix(experiments)] == [2] * 4
    on_cori = sweep_of(home, text, "cori").experiments
    assert on_cori[0].name == "mpieof-tropics-recipe=rmm-exact-2"
    assert {each.options.season for each in on_cori} == {(6, 7, 8)}


def test_each_recipe_brings_its_own_k(home):
    experiments = sweep_of(home, 'inputs = "a.h5"\nsweep.recipe = ["rmm", "nao"]').experiments
    assert [each.options.k for each in experiments] == [2, 10]
