"""The Waymo Open Dataset's files, without TensorFlow."""
