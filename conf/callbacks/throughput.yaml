throughput: { _target_: pillars.callbacks.Throughput }
