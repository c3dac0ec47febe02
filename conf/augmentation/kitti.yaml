defaults: [_paste, basic, _self_]

paste: { top_up: false }
rotate: { limit: 0.7854 }
