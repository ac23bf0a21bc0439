"""One module for each backbone, named as `model=` names it, with a class `Encoder`."""
