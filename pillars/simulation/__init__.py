"""A ray-cast LiDAR simulator: scenes, sensors, and writers of the benchmarks' layouts."""
