_target_: pillars.metrics.official.OfficialScorer
python: ${oc.env:PILLARS_KITS_PYTHON,null} # by default .venv-kits/bin/python, or else this one
