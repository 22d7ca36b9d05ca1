"""What the MongoDB and Redis pipelines share.

`records` gives an item its key and plain values, `batches` gathers the records, and `server` gets them through outages.
"""
