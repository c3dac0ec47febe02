# Each target does all the set-up that it needs. Pass settings as: make train ARGS="dataset=kitti"
BIN := .venv/bin
PIP := -m pip install --quiet
PYTEST := $(BIN)/python -m pytest -n 2 --dist loadgroup
IS_RECENT := import sys; assert sys.version_info >= (3, 14); print(sys.executable)

# The path of the first of some interpreters that passes a check. Each is also tried from /,
# since in this folder pyenv offers only the version in .python-version.
find = $(shell for name in $(1); do for folder in . /; do \
	(cd $$folder && $$name -c '$(2)') 2>/dev/null && exit; done; done)

PYTHON ?= $(or $(call find,python$(shell cat .python-version) python3,$(IS_RECENT)),$(error \
	Pillars needs Python 3.14 or newer. Install it, or name it with PYTHON=PATH))
# Waymo's kit needs TensorFlow 2.13, which stops at Python 3.11. spconv runs there too.
KITS_PYTHON ?= $(or $(call find,python3.11,import sys; print(sys.executable)),$(error \
	This target needs Python 3.11. Get it with `uv python install 3.11` or \
	`micromamba create -p FOLDER -c conda-forge python=3.11`, and name it with KITS_PYTHON=PATH))

.PHONY: train test test-all lint family benchmark gpu install kits mmdet3d peers spconv

train: install
	$(BIN)/python train.py $(ARGS)

test: install
	$(PYTEST) -m "not slow" $(ARGS)

# Adds the slow tests, the larger extras, and each oracle that `kits` or `mmdet3d` has installed.
test-all: install
	$(BIN)/python $(PIP) -c constraints.txt -e ".[all,wandb,mlflow,rerun]"
	$(PYTEST) $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python .ci/check_imports.py

# The long checks of every encoder and head.
family: install
	$(BIN)/python -m benchmarks.family $(ARGS)

benchmark: mmdet3d peers
	$(BIN)/python -m benchmarks.inference $(ARGS)

gpu: install
	$(BIN)/python -m benchmarks.gpu

install: .venv/installed
.venv/installed: pyproject.toml constraints.txt
	$(BIN)/python -c '$(IS_RECENT)' >/dev/null 2>&1 || "$(PYTHON)" -m venv --clear .venv
	$(BIN)/python $(PIP) -c constraints.txt -e ".[all]"
	touch $@

# What the benchmarks compare with, and an environment with no torch for exported files.
peers: .venv-runtimes/installed
.venv-runtimes/installed: .venv/installed
	$(BIN)/python $(PIP) -c constraints.txt -e ".[peers]"
	$(BIN)/python -m venv --clear .venv-runtimes
	.venv-runtimes/bin/python $(PIP) -c constraints.txt onnxruntime openvino
	touch $@

# The official nuScenes and Waymo kits, for scorer=official and as test oracles.
# frame_utils passes bytearrays, which protobuf 4 refuses.
kits: .venv-kits/installed
.venv-kits/installed:
	"$(KITS_PYTHON)" -m venv .venv-kits
	.venv-kits/bin/python $(PIP) --no-compile tensorflow-cpu==2.13.1 protobuf==3.20.3 \
		nuscenes-devkit==1.2.0 motmetrics==1.4.0 'pandas<2.1'
	.venv-kits/bin/python $(PIP) --no-deps waymo-open-dataset-tf-2-12-0==1.6.7
	touch $@

# spconv's CPU build, for `python -m benchmarks.sparse`.
spconv: .venv-spconv/installed
.venv-spconv/installed:
	"$(KITS_PYTHON)" -m venv .venv-spconv
	.venv-spconv/bin/python $(PIP) --no-compile spconv==2.3.8 torch==2.13.0
	touch $@

# mmdetection3d on the CPU, for benchmarks and as a test oracle. It needs micromamba.
mmdet3d: .venv-mmdet3d/installed
.venv-mmdet3d/installed:
	micromamba create --quiet -y -p "$(CURDIR)/.venv-mmdet3d" -c conda-forge python=3.10 \
		'mmcv=2.1.0=cpu*' 'pytorch=2.1.*=cpu*' 'torchvision=*=cpu*' 'numpy<2' pip
	.venv-mmdet3d/bin/python $(PIP) --no-compile mmdet3d==1.4.0 mmdet==3.3.0 'numpy<2'
	touch $@
