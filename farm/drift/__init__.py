"""How far apart hardware, versions and quantisations are."""
