# The task's own loss, with recipe.label_smoothing.
{}
