"""The report formats, and the data and phrases that they share."""
