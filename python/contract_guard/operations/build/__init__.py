"""`dbt build`: the steps that the macros call, and what surrounds them."""
