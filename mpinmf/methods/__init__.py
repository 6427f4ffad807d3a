"""From a job to a solution: on a grid, along a dissection, or for new rows."""
