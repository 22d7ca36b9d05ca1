"""Units of work: the `recorder` makes their outcomes, and a `coordinator` commits them, for JOBDIR to `sqlite`."""
