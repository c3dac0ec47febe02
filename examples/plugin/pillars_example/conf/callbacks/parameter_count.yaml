parameter_count: { _target_: pillars_example.scoring.ParameterCount }
