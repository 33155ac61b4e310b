"""All that knows GSD's `.planning` folder: phases, plans, progress files and init payloads."""
