pictures: { _target_: pillars.callbacks.ValidationPictures, count: 3 }
