"""The LightningDataModule, a reader per dataset, and augmentation."""

from .module import DetectionData

__all__ = ["DetectionData"]
