# For dataset=folder, which derives what is null.
defaults: [_paste, basic, _self_]

paste: { top_up: false, local_ground: null, vary: { flip: null, turn: null, resize: 0.04 } }
flip: { axes: null }
rotate: { limit: null }
