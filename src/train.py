"""`python -m src.train`, the checkout's name for `octant-train`."""

from octant_cnn.cli.train import main

if __name__ == "__main__":
    main()
