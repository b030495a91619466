"""What each signal adds to the log-odds of a start and of a step. `benchmarks/fit_ranking.py` writes this."""

BIAS = -9.0
LEADS_ON = 0.0
CONTEST = 0.0
START = dict(
    holds_names=1,
    best_for_name=1,
    words=2,
    best_words=1,
    coverage=1,
    meaning=2,
    best_meaning=1,
    about_named=2,
    alone_about_named=2,
    mentions_named=1,
    subject_asked=2,
    subject_partly_asked=0,
    others_about_named=0,
)
STEP = dict(
    other_name=0,
    starts_too=0,
    shared_name_word=1,
    shared_word_nearby=0,
    shared_words=0,
    to_its_topic=3,
    from_its_topic=1,
    shared=1,
    shared_rare=1,
    shared_nearby=1,
    subject_named=2,
    subject_partly_named=1,
    subject_nearby=1,
    step=-7,
    second_step=-1,
    unmatched=0,
    rest_of_words=2,
    rest_covered=1,
    linked_and_rest=1,
    rest_of_meaning=2,
    alike=0,
    words=0,
    meaning=0,
)
