# For dataset=folder, which derives what is null.
defaults: [varied, _self_]

paste: { local_ground: null, vary: { flip: null, turn: null } }
flip: { axes: null }
rotate: { limit: null }
slope: { lift: null }
