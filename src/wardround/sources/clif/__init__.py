"""The Common Longitudinal ICU data Format, versions 2.1 and 3.0."""
