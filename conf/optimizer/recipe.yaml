# The optimiser that recipe.optimizer names.
{}
