# A SLURM job for each run. One that is pre-empted or out of time is queued again, and resumes.
defaults:
  - submitit_slurm

name: octant-cnn
timeout_min: 240
max_num_timeout: 50  # submitit's own default is never to requeue after a timeout
cpus_per_task: 4
mem_gb: 32
