"""For `torchrun -m memiml_training`."""

from memiml_training.cli import app

if __name__ == "__main__":
    app()
