defaults: [_paste, basic, _self_]

flip: { axes: [x, y] }
