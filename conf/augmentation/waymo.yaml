defaults: [_paste, basic, _self_]

flip: { axes: [x, y] }
rotate: { limit: 0.7854 }
