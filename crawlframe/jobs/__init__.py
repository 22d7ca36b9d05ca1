"""Jobs: crawls with a JOBDIR, which survive any stop. `job.Job` is what the rest of the framework talks to."""
