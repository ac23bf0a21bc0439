# The schedule that recipe.schedule describes.
{}
