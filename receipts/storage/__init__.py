"""Where receipts are kept and found: the store, job logs and files."""
