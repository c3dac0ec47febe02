_target_: pillars_example.data.NpzReader
root: ???

grid: { range: [0, -20.48, -3, 40.96, 20.48, 1], pillar_size: 0.32 }
facts:
  Car: { size: [3.9, 1.6, 1.56], z: -0.95, match: [0.6, 0.45] }
  Pedestrian: { size: [0.8, 0.7, 1.75], z: -0.85 }
