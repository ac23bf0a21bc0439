# Lightning callbacks by name. Add one with +callbacks.NAME._target_=CLASS.
{}
