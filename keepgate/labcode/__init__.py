"""A lab's own code as a sheet pins it: an archive of its folder, and a hashed lock of its dependencies."""
