"""What is known of the public databases' patients."""

from wardround.files.errors import warn


def share_patients(first: object, second: object) -> bool:
    return {first, second} == {"MIMIC-III", "MIMIC-IV"}


def warn_of_shared_patients(learnt_from: object, scored_on: object) -> None:
    if share_patients(learnt_from, scored_on):
        warn(
            "MIMIC-III and MIMIC-IV come from one hospital, and share the patients of 2008 to 2012 under different "
            "ids. Some of those scored may have been learnt from, so this is no external validation."
        )
