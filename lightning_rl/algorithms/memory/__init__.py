"""The `recurrent` setting: memory for an algorithm, whose losses stay as they are."""
