"""Settings as Python objects, and in a user's own Trainer."""

import inspect
import json
import pkgutil
from pathlib import Path

import hydra
import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import ModelCheckpoint

from pillars import Detector, InputError, load_settings
from pillars.blueprint import PARTS, SUPPLIED, Part
from pillars.plugins import installed_targets
from tests.helpers import TINY, cloud, finish, start, weights_in

SILENT = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
pytestmark = pytest.mark.filterwarnings(
    "ignore::pytorch_lightning.utilities.warnings.PossibleUserWarning"
)


@pytest.mark.parametrize(
    ("group", "name"), [(group, name) for group in PARTS for name in installed_targets(group)]
)
def test_a_class_has_the_keys_and_the_defaults_of_its_config_file(group, name):
    no_recipes = [f"recipe/{stage}=none" for stage in ("encoder", "backbone", "head")]
    config = getattr(load_settings(f"{group}={name}", *no_recipes), group)
    kind = pkgutil.resolve_name(config.pop("_target_"))
    defaults = json.loads(json.dumps(Part(kind, {}).all_arguments(group)))
    assert config == defaults
    parameters = inspect.signature(kind).parameters.values()
    named = {p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD}
    assert named - set(SUPPLIED.get(group, ())) == set(config)


def test_a_users_trainer_takes_the_steps_of_the_command(tiny_run):
    settings = load_settings(*TINY)
    module, data = settings.build_module(), settings.build_datamodule()
    keeper = ModelCheckpoint(monitor="val/mAP", mode="max")
    trainer = pl.Trainer(
        accelerator="cpu", max_epochs=2, gradient_clip_val=10, callbacks=[keeper], **SILENT
    )
    trainer.fit(module, datamodule=data)
    torch.testing.assert_close(module.state_dict(), weights_in(tiny_run), rtol=0, atol=0)
    assert trainer.validate(module, datamodule=data, verbose=False)[0]["val/frames"] == 5
    assert len(Detector.load(keeper.best_model_path)(cloud(500)))


@pytest.mark.parametrize(
    ("arguments", "steps"),
    [
        ({"max_epochs": 3}, 9),
        ({"max_steps": 4}, 4),
        ({"max_epochs": 2, "limit_train_batches": 2}, 4),
        ({"max_epochs": 3, "overfit_batches": 1}, 3),
        ({"fast_dev_run": True}, 1),
    ],
)
def test_the_schedule_follows_the_trainers_limits(arguments, steps):
    settings = load_settings(*TINY, "device_batch_size=2")
    data = settings.build_datamodule()
    trainer = pl.Trainer(accelerator="cpu", enable_checkpointing=False, **SILENT, **arguments)
    trainer.fit(settings.build_module(data=data), data)
    assert trainer.global_step == trainer.lr_scheduler_configs[0].scheduler.total_steps == steps
    assert trainer.accumulate_grad_batches == 2


@pytest.mark.slow
def test_a_users_trainer_on_two_processes_takes_the_steps_of_one(run):
    plain = ["optimizer=adamw", "optimizer._target_=torch.optim.SGD", "optimizer.lr=1e-3"]
    Path("script.py").write_text(
        f"""import pillars, pytorch_lightning as pl
settings = pillars.load_settings(*{[*TINY, *plain]})
trainer = pl.Trainer(accelerator="cpu", devices=2, max_epochs=2, gradient_clip_val=10, **{SILENT})
trainer.fit(settings.build_module(), settings.build_datamodule())
trainer.save_checkpoint("two/checkpoints/last.ckpt")"""
    )
    finish(start(launcher=["script.py"]))
    run("train", *TINY, *plain, "output=one")
    torch.testing.assert_close(weights_in("two"), weights_in("one"), rtol=1e-3, atol=1e-4)


def test_a_programs_own_hydra_is_left_as_it_was(tmp_path):
    Path("app.yaml").write_text("answer: 42")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert load_settings("seed=3").seed == 3
        assert hydra.compose("app").answer == 42


def test_bad_overrides_raise():
    with pytest.raises(InputError, match="Did you mean seed"):
        load_settings("sead=1")
    with pytest.raises(InputError, match="as a text"):
        load_settings(["seed=1"])
