import shutil
from pathlib import Path

import pytest

import jcoexp as jx
from jcoexp.runs import config_files
from jcoexp.runs.plan import plan


def trials(path, *overrides):
    return plan(config_files.overridden(config_files.load(path)[0], overrides))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 1", "seed is not an option. Did you mean 'seeds'"),
        ("method.treshold = 0.2", "method.treshold is not an option. Did you mean 'threshold'"),
        ("data.ncells = 5", "data.ncells is not an option. Did you mean 'n_cells'"),
        ("prepare.clusters = true", "prepare.clusters is not an option. Did you mean 'cluster'"),
        ("method.name = 'csnn'", "method='csnn' is not one of"),
        ("method.prior = 'neighborhood'", "method.prior=.* Did you mean 'neighbourhood'"),
        ("metrics = ['acu']", "metrics.0='acu' .* Did you mean 'auc'"),
        ("metrics = ['math:sqrt']", "does not say whether higher is better"),
        ("metrics = ['auc', 'auc']", "metrics.1 would replace the column 'auc'"),
        (
            "method = {name = 'sclm', sampler = {name = 'hmc', steps = 3}}",
            "method.sampler.steps is not",
        ),
        ("sweep.method.minfo = [1]", "method.minfo is not an option. Did you mean 'm_info'"),
        ("sweep.method.threshold = [0.1, 7]", "method.threshold=7: Input should be less than 1"),
        ("sweep.method.threshold = 0.1", "must be a list of values"),
        ("sweep.method.threshold = {min = 0.1, max = 0.2}", "set sweep.trials"),
        ("sweep.seeds = [1]", "cannot be swept"),
        (f"sweep.method = {{m_info = {[*range(400)]}, nu = {[*range(400)]}}}", "160,000 settings"),
        ("data.file = 'absent.h5ad'", "configs.absent.h5ad does not exist"),
        ("data = {file = 'a.h5ad', dataset = 'merfish_u2os'}", "data needs one of"),
        ("[[analysis]]\nname = 'hubs'\ngroup_by = 'x'", "analysis.0.group_by .* mean 'groupby'"),
        ("[[figure]]\nname = 'edge'\nfirst = 'gene1'", "figure.0.second: Field required"),
        ("[[figure]]\nname = 'types'\nof = 'hubs'", "no earlier analysis"),
        ("slurm.minute = 3", "slurm.minute is not an option"),
        ("device = 'tpu'", "'tpu' extra"),
        ("seeds = [", "run.toml is not TOML"),
    ],
    ids=lambda value: value[:40],
)
def test_mistakes_are_named_before_any_work(config, text, message):
    with pytest.raises(jx.InputError, match=message):
        jx.run(config(text), "out")
    assert not Path("out").exists()


def test_a_config_cannot_extend_itself(config):
    path = config()
    (path.parent / "base.toml").write_text('extends = "run.toml"')
    with pytest.raises(jx.InputError, match="extends itself"):
        trials(path)


def test_paths_are_relative_to_whoever_states_them(config, tissue):
    path = config("data.file = 'slice{seed:02}.h5ad'\nseeds = 3")
    Path("child.toml").write_text('extends = "configs/run.toml"')
    jx.write(tissue, "configs/slice03.h5ad")
    jx.write(tissue, "here.h5ad")
    (inherited,), (overridden,) = trials("child.toml"), trials(path, "data.file=here.h5ad")
    assert inherited.data.given["file"] == path.parent / "slice03.h5ad"
    assert overridden.data.given["file"] == Path.cwd() / "here.h5ad"


def test_a_fixed_key_ends_its_sweep(config):
    path = config("[sweep]\n'method.m_info' = [10, 20]\nmethod.threshold = [0.1, 0.2, 0.3]")
    Path("child.toml").write_text('extends = "configs/run.toml"\nmethod.threshold = 0.5')
    assert len(trials(path)) == 6
    for fixed in (trials(path, "method.threshold=0.5"), trials("child.toml")):
        assert [trial.method.given["threshold"] for trial in fixed] == [0.5, 0.5]
    assert len(trials(path, "sweep.method.m_info=1,2,3,4")) == 12


def test_an_override_reaches_into_swept_tables(config):
    path = config("sweep.method = [{name = 'cssn'}, {name = 'cts', threshold = 0.3}]")
    first, second = (trial.method.given for trial in trials(path, "method.threshold=0.5"))
    assert (first["threshold"], second["threshold"]) == (0.5, 0.5)
    assert first["method"] == "paper"
    assert "method" not in second


def test_a_random_search_is_seeded_and_keeps_its_draws_when_it_grows(config):
    path = config(
        "[sweep]\ntrials = 40\nmethod.threshold = {min = 0.001, max = 0.1, log = true}\n"
        "method.m_info = {min = 5, max = 7}\nprecision = ['float32', 'float64']"
    )
    drawn = [trial.setting for trial in trials(path)]
    assert {setting["method.m_info"] for setting in drawn} == {5, 6, 7}
    assert 10 < sum(setting["method.threshold"] < 0.01 for setting in drawn) < 30
    assert [trial.setting for trial in trials(path, "sweep.trials=5")] == drawn[:5]
    assert [trial.setting for trial in trials(path, "sweep.seed=1")] != drawn


def test_a_name_follows_what_decides_the_result(config, tissue, monkeypatch):
    def name(*overrides):
        return trials(path, *overrides)[0].name

    path = config("data.file = 'slice.h5ad'")
    jx.write(tissue, "configs/slice.h5ad")
    shutil.copy("configs/slice.h5ad", "moved.h5ad")
    first = name()
    for same in (
        "device=cpu",
        "method.memory_gb=2",
        "data.file=moved.h5ad",
        "method.normalize=auto",
    ):
        assert name(same) == first
    names = {first, name("precision=float64"), name("method.m_info=9"), name("seeds=1")}
    jx.write(tissue[1:].copy(), "configs/slice.h5ad")
    names.add(name())
    monkeypatch.setattr(jx, "__version__", "99")
    assert len(names | {name()}) == 6
