"""An example plugin. Each file in conf/GROUP/ becomes a choice, as in `encoder=height_slices`."""
