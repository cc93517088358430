"""What nodes draw, and the ledger of what a site draws and may draw."""
