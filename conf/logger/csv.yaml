# Each epoch is a row of metrics.csv in the run directory. Nothing leaves the machine.
{}
