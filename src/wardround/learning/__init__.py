"""Transformers, batches, the training loop and model folders. Nothing here knows medicine."""
