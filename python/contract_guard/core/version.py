"""The version of the plugin. The dbt package must have the same one."""

VERSION = "0.2.0"
