"""Example data."""

from importlib import resources

lazy import polars as pl


def challenger() -> pl.DataFrame:
    """The 23 shuttle launches before Challenger: `temp` in Fahrenheit, and `damage`, the O-rings damaged of six.

    From the public record of the 1986 Presidential Commission on the Space Shuttle Challenger Accident.
    """
    return pl.read_csv(resources.files(__name__).joinpath("challenger.csv").read_bytes())
