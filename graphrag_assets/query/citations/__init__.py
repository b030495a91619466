"""From a model's citation marks to quotes with offsets."""
