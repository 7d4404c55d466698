"""What is known about SQL's words. A word is listed only if it holds on every engine that has it.

A function that is not listed may be volatile, an aggregate or set-returning, and may put the
names of its arguments into its result.
"""

from __future__ import annotations


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


RESERVED = _words("""
    all and any as asc between case cast cross desc distinct else end except false from full group
    having ilike in inner intersect is join left like limit not null on or order outer right select
    some then true union using when where with
""") | {"group by", "order by", "partition by"}

BEFORE_PARENTHESIS = RESERVED | _words("""
    array bigint by char decimal exists filter for interval lateral materialized numeric over pivot
    qualify time timestamp unpivot values varchar
""")

SCALARS = _words("""
    abs acos array_contains array_length array_to_string ascii asin atan atan2 bit_length btrim
    cardinality cbrt ceil ceiling char_length character_length chr coalesce concat concat_ws
    contains cos current_date current_timestamp date date_add date_diff date_format date_part
    date_sub date_trunc dateadd datediff datepart day dayname dayofmonth dayofweek dayofyear degrees
    ends_with epoch epoch_ms exp extract floor format from_unixtime get_json_object greatest hash
    hex hour if ifnull initcap instr isfinite isnan json_extract json_extract_path_text
    json_extract_string last_day lcase least len length levenshtein list_contains ln log log10 log2
    lower lpad ltrim make_date make_timestamp md5 minute mod month monthname months_between now
    nullif nvl octet_length pi position pow power printf quarter radians regexp_like regexp_replace
    regexp_extract repeat replace reverse round rpad rtrim second sha1 sha2 sha256 sign sin size
    split split_part sqrt starts_with strftime string_split string_to_array strpos strptime substr
    substring tan timezone to_char to_date to_timestamp translate trim trunc try_cast try_strptime
    ucase unix_timestamp upper week weekofyear year
""")

AGGREGATES = _words("""
    any_value approx_count_distinct arg_max arg_min array_agg avg bit_and bit_or bool_and bool_or
    collect_list collect_set corr count count_if covar_pop covar_samp every first last list listagg
    max max_by median min min_by mode percentile_cont percentile_disc quantile_cont quantile_disc
    stddev stddev_pop stddev_samp string_agg sum var_pop var_samp variance
""")

RANDOM = _words("gen_random_uuid rand random uuid")
"""Scalars that give another value at each call."""

READS_THE_SELECT = _words("alias columns unlist unnest unpack")
"""Functions that turn into several columns, or that give the name of one."""

ROW_MAKERS = _words("explode explode_outer generate_series posexplode range unnest")
"""Table functions whose rows follow from their arguments alone."""

NOT_ALWAYS_COLUMNS = _words("""
    _metadata all cmax cmin ctid current_catalog current_database current_date current_path
    current_role current_schema current_time current_timestamp current_user default grouping__id
    localtime localtimestamp rowid session_user system_user tableoid user xmax xmin
""")

NOT_ALWAYS_ALIASES = RESERVED | _words("anti asof isnull minus natural notnull positional semi")

UNITS = _words("""
    day dayofyear hour microsecond millisecond minute month nanosecond quarter second week year
""")
"""As a function's first argument, such a word is a column to one engine and a unit to another."""
