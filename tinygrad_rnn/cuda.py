"""There is no GPU here. These let a PyTorch program that asks for one fall back on the CPU."""

from .tensors.missing import advise

__all__ = ["device_count", "is_available", "manual_seed_all"]


def is_available() -> bool:
    """Always False."""
    return False


def device_count() -> int:
    """Always 0."""
    return 0


def manual_seed_all(seed: int) -> None:
    """Does nothing, as in PyTorch without a GPU. `tr.manual_seed` seeds all that is random here."""


advise(__name__, {"manual_seed synchronize empty_cache set_device amp": "the CPU: leave this call out"})
