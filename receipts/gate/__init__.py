"""The CI gate, `receipts verify`."""
