"""The IterableDatasets that feed `training_step`."""
