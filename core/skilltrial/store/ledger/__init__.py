"""The ledger: the one record of what has been charged and reserved, from which bills, metrics and caps all come."""
