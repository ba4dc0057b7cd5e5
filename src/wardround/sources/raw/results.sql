-- A result in words. MIMIC-IV puts most in the comments: the result, a star if it is abnormal, and then any remarks.

create macro first_sentence(text) as trim(regexp_replace(lower(text), '\*?\s*(\.\s.*|\.$|$)', '', 's'));

create macro value_or_comment(value, comments) as if(coalesce(trim(value), '') in ('', '___'), comments, value);

create macro limit_of(text) as try_cast(regexp_extract(first_sentence(text), beyond_a_limit(), 1) as double);

-- A limit shows which way the value lies, even where the limit itself is implausible.
create macro within(value, low, high) as if(value is null, null, least(greatest(value, low), high));
