"""What the pipelines for MongoDB, Redis, SQL and JSON files share.

`keys` and `values` make an item a record, `batches` gathers the records, and `server` gets them through outages.
"""
