"""`route` and `improve`. A laptop and a cluster each give them a `Measurer`, and share all the rest."""
