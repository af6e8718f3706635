"""From the submitted folder to scores in the gradebook. It imports nothing, so that a job's process starts quickly."""
