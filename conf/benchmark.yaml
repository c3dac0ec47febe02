defaults: [_clouds, _self_]

input: null # the clouds to time; by default, simulated streets
clouds: 20 # the most to time
repeats: 3 # timed calls for each cloud
device: cpu # or cuda
precision: null # one, or a list; by default, all that the device gains from
compile: false # one static graph, for a GPU
output: null # a JSON file for the times
