# The sensor fit: see docs/sensors.md. Each null is estimated from the clouds.
adapt: true # fit the clouds to the model, search all of them, and drop no confident box
units: null # of the clouds' lengths: m, cm, mm, ft, or a number of metres
pitch: null # degrees by which the sensor looks down
roll: null # degrees by which its left side is raised
z_offset: null # metres added to heights for the model; boxes come back in the cloud's frame
intensity_factor: null # multiplies the intensity for the model; 0 needs no intensity
turns: null # directions in which a forward-looking model looks: 1 to 4
