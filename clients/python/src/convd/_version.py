"""`make generate` writes this from src/base/version.h."""

__version__ = "0.2.0"
